"""vLLM: the sampler, the servers that it starts, and the ways in which weights reach them."""
