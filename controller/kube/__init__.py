"""The Kubernetes API as a transport. Nothing here knows about teardowns."""
