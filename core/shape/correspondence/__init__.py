"""Dense correspondence between raw surfaces, without landmarks. `cohort.correspond` runs it."""
