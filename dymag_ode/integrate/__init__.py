"""Solve a field's equation: the solver's settings, the steppers, the routes, the cross-check and the adjoint."""
