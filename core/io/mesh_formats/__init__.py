"""One module for each family of mesh files."""
