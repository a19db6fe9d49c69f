"""The opponents from which tasks draw."""
