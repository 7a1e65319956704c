"""Training without a suspect: by offsets, by crossed images, and in a loop with the audit."""
