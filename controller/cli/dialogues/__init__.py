"""The commands that show a plan, ask for consent, act and report, from start to exit status."""
