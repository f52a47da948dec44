"""Reads the command line: flags, and the cluster, objects and files that they name.

Heavy modules are imported late, so that `--help` is quick.
"""
