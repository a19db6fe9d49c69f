"""Where replies are sampled."""
