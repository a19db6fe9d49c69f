"""The user's own prompts, scored by their own reward functions."""
