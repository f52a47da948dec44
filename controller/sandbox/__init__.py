"""A throw-away real control plane on loopback, for tests and for trying policies."""

from controller.sandbox.errors import SandboxError
from controller.sandbox.plane import ControlPlane
from controller.sandbox.stack import Sandbox

__all__ = ["ControlPlane", "Sandbox", "SandboxError"]
