"""One module for each family of volume files."""
