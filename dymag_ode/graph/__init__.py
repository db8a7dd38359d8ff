"""One validated graph type, its Laplacians and its sparse products."""
