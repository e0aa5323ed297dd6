"""Tissue classification by spectral clustering, on arrays."""
