"""The admission rules by which a request is refused."""
