"""One object names another in a field, and needs it.

`graph/builtin_references.py` has the fields of Kubernetes' own kinds, `conventions` those of custom
resources, `parameters` those of admission bindings, and `mentions` the names that merely appear.
`index` answers the questions.
"""
