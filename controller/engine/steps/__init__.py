"""Running steps in order, and finding the objects that they select."""
