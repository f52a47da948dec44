"""What a policy means: API types, expressions, selections and order. No I/O."""
