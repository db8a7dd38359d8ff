"""Build the graphs of small molecules and of proteins, whichever format they came in."""
