"""The one engine that takes the steps of `solve`, of the features and of the adjoint."""
