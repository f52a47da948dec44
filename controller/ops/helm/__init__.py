"""Helm 3 and 4 releases, read from the cluster without the `helm` program.

`release` decodes one record and `storage` finds the records. The other modules work out what
uninstalling a release deletes, and run its hooks.
"""
