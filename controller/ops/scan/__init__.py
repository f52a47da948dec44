"""Finds what has leaked, and changes nothing.

Each cause has a module of queries on the object graph. `scanner` asks them in an order that makes
their answers safe, and `weighing` lowers a finding's confidence where there is a doubt.
"""

from controller.ops.scan.scanner import scan

__all__ = ["scan"]
