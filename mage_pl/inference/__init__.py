"""Sampling from the model, and a trained agent outside any run.
It may import `model` and the folders that `model` may, and no Lightning."""
