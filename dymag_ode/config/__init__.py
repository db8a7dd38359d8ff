"""A run's config: its sections, its overrides, and what the data decides."""
