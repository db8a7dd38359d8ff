"""Compute features: put a unit on one node and none on the others (a Dirac), evolve it, and sum powers of the result.

A *source* is where one such start is placed: a node, or both nodes of an edge. Its *moments* are the sums of |u|ᵐ
within each number of hops. A *block* is some sources that are evolved together, and a *chunk* is some finished moments
on their way into the result.
"""
