"""What a command's target resolves to: an `ObjectSet`, from names, labels or manifests."""
