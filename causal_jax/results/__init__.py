"""What a run leaves: its summary, its table of examples, its pictures and its review."""
