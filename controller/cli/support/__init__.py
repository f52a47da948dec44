"""What several commands share. Heavy modules are imported late, so that `--help` is quick."""
