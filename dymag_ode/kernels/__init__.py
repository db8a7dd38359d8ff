"""All Numba code, and the switch to the plain torch code that other devices run."""
