"""Volumes, and geometry on one grid: regions, resampling and registration."""
