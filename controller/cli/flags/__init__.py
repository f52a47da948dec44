"""Reads the command line: flags, and the cluster, objects and files that they name.

No flag is ignored: each works, or is refused with the reason. A flag that every command shares is
not passed to the command's function, but kept in `click.Context.meta` for `connection`.

The rest of the program is imported inside functions, so that `--help` and completion are quick.
"""
