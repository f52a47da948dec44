"""Objects, their relations, and what a deletion does to them. Nothing here does I/O.

`objects.py` has the graph, and `relations/` says how one object can depend on another. The other
modules each answer one question about a deletion, as a function of the graph.
"""
