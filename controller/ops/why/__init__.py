"""Why an object is still there. It needs no policy and no controller, and changes nothing.

`chain` follows one object to its root causes, and `stuck` does so for a whole cluster. Both are
queries on `facts`, which `explainer` fills from the graph's reader and from `live_checks`.
`remedies` holds what can be done about a cause, and `waits` whether anything has to be. Each of
the other modules knows one family of causes.
"""
