"""MNI space: registering a segmented head to it, and measuring the regions of its atlases."""
