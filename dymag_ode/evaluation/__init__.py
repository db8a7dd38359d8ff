"""Folds, runs, their folders, and explanations."""
