"""Targets that are computed from the graphs themselves: curvature, persistence, chemistry and backbone geometry."""
