"""The kinds of model, one to a file. A file's name is its model's, and `core` holds what they share."""
