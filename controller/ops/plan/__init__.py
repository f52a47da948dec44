"""`teardown plan`: what deleting some objects would do. It reads and sends dry runs.

    targets/        Names, labels or files become an `ObjectSet`.
    planning        Reads the cluster, asks the server, and returns a `DeletionPlan`.

These are pure functions of the object graph:

    draft           What goes, and in which layers.
    keep, others    Which members stay: for a keep mark, or for the objects of others.
    forecast/       What would break or hang, and what else would follow.
    data_loss       Whose data would be destroyed.
    harms           Which of those `--yes` does not accept.

These ask the server what no object shows:

    policies/       Which policies match, and what their steps would do.
    checks/         What the caller may delete, and what admission or an outage would stop.

`documents` and `dependents` turn a `DeletionPlan` into the types of `output`.
"""
