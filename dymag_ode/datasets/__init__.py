"""Build the data sets that models learn from, with their targets and their splits."""
