"""A run as a static MyST site."""
