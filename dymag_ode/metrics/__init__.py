"""The metrics, one to a file. A file's name is its metric's, and `core` holds what they share."""
