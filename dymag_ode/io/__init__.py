"""Read graphs from files, and write rows of results to files. `api.py` is the way in."""
