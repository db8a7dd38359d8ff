"""All Numba code, and the switch between it and the plain torch code that other devices run."""
