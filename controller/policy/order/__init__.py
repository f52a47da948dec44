"""The order in which a set of objects is deleted, and which of them are kept."""
