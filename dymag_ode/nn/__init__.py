"""Torch layers."""
