"""Pretrained networks, a file for each family, and running them over images with a cache."""
