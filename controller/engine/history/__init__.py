"""What was deleted in the last minutes, from the history that the API server keeps.

`timeline` turns one kind's watch events into deleted objects, and `grouping` sorts those into
separate deletions. Neither does I/O. `reader` reads the past of a whole cluster or namespace: with
`replay` from the server's watch cache, and with `exact_lists` from etcd.
"""
