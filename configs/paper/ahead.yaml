# Stack this on a paper's config to sample while training, on four of a node's eight GPUs each:
#   mage fit --config paper/sokoban --config paper/ahead
# The papers themselves sample from the newest weights.
model:
  rollout: {max_staleness: 2}
  sampler: {name: vllm, placement: [4, 5, 6, 7], memory_share: 0.9, transfer: direct}
trainer:
  devices: 4
