"""`teardown restore`: creates the objects of a snapshot again, as the caller. It never overwrites.

`sources` finds saved snapshots, and `recent` makes them from the server's history. `named` chooses
among those, `planner` decides about each object, and `creator` does the work. Whatever does not
come back is marked as lost, which fails the command.
"""
