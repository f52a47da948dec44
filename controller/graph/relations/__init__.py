"""How one object depends on another. Each relation is written once, in a module of its own."""
