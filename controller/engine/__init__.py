"""Carries policies out against a cluster."""
