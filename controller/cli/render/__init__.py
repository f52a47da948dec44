"""Draws plans, explanations, reports and progress, and writes them to the terminal.

`terminal` and `streams` are part of every start, even for `--help`, so they import little.
"""
