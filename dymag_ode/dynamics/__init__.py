"""Fields, which are the equations that are solved on graphs: their base class, their registry and the built-in ones."""
