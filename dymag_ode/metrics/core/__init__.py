"""What a metric is, and how a model's estimates are scored with one."""
