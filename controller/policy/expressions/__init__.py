"""CEL expressions and templates, and the fields that they read."""
