"""One step of reinforcement learning: tasks, play, credit, and the plugins' turn.
It may import `evaluation` and the folders that `evaluation` may, and no torch."""
