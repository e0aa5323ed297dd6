"""Rotations of a model's modes: varimax, as in the shape paper, and the coherent rotation."""
