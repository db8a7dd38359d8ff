"""Features and predictions for other tools: as files, and for scikit-learn."""
