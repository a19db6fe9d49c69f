"""Everything that needs torch or Lightning."""
