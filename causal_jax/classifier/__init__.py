"""From data to a saved classifier, and from that to predictions."""
