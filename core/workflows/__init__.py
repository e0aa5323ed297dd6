"""Whole jobs, from files to results, that join `io` to the packages that compute."""
