"""Experiments with several seeds. Run one from the repository's root: `python -m studies NAME`."""
