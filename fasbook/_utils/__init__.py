"""Internal utilities: cache, parallel map, device selection, atomic writes and validation."""
