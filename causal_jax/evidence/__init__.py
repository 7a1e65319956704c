"""The table of examples, and the intervals, tests and findings that come from it."""
