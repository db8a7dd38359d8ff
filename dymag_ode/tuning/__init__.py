"""Optuna studies and their report."""
