"""Panels, controls, and the figures of `test.json`.
It may import `rollout` and the folders that `rollout` may."""
