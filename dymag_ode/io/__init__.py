"""Reading graphs from files, and writing tables."""
