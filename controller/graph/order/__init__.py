"""The order in which a set of objects is deleted."""
