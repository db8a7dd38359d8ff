"""Data sets, their targets and their splits."""
