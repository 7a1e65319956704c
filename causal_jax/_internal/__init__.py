"""Plumbing that every layer uses: files, run folders, progress and devices."""
