"""Pure tissues, and voxels as mixtures of them."""
