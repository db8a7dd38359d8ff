"""Draw figures of dynamics, features and explanations. `api.py` is the way in."""
