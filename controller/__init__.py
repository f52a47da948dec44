"""kube-teardown: Kubernetes deletion you can preview, explain and take back."""

__version__ = "0.2.0"
