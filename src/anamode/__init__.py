"""Interpretable shape models and spectral tissue classification."""

__version__ = "0.1.0"
