"""kube-teardown: Kubernetes deletion you can declare, preview and explain."""

__version__ = "0.2.0"
