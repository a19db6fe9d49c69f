"""ALFWorld's household tasks."""
