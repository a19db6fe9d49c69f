"""What makes a model fast on a CPU. Each part has a plain twin, which is used without it."""
