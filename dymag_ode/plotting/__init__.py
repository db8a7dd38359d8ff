"""Figures of dynamics, features and explanations."""
