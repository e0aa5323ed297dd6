"""Seeded synthetic data with known truth."""
