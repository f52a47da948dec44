"""The trash saves every deletion in the cluster, for longer than the server's history lasts.

`watches` finds the deleted objects, and `catch_up` those that no watch saw. `pending` sorts them
into deletions, `space` decides what fits, `store` keeps the Secrets, `rejected` holds what the
server would not take, and `reconciler` runs them all. `volumes` is `--trash-volumes`.
Nothing here is imported unless the trash is on.
"""
