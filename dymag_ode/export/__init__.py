"""Write features and predictions to files, or hand features to scikit-learn. `api.py` is the way in."""
