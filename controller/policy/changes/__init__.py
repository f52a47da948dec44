"""Changing a document, and taking a change back."""
