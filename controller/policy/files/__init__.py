"""Policies and trackers as people save them: from a file's bytes to compiled values, or faults."""
