"""Draws plans, explanations, reports and progress, and writes them to the terminal.

Heavy modules are imported late, so that `--help` is quick.
"""
