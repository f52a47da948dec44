"""Benchmarks on a real control plane. docs/performance.md has the method and the figures."""
