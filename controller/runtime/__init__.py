"""What any controller needs in order to run. Nothing here knows about teardowns."""
