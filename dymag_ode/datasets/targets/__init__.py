"""Compute targets from the graphs themselves: curvature, persistence, chemistry and backbone geometry."""
