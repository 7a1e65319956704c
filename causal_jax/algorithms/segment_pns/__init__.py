"""Segment PNS: represent, cut into segments, score them, and retrain on the best."""
