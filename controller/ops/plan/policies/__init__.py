"""Which policies govern the objects of a deletion, and previews of their steps."""
