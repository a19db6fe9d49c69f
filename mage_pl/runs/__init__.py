"""A run's folder: saving, resuming, stopping and export.
It may import `training` and the folders that `training` may."""
