"""Objects, their relations, and what a deletion does to them. Nothing here does I/O."""
