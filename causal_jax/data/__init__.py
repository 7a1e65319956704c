"""Readers, the `Dataset` record, checks, splits and batches. Nothing here knows a model."""
