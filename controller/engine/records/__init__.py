"""What a teardown tells the cluster: its record, Events and the subject's condition."""
