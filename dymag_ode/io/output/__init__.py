"""Write features, predictions and scores as tables."""
