# Stack this on a paper's config to train an adapter on one GPU of 80 GB:
#   mage fit --config paper/kuhn --config paper/one_gpu
# The rank and the learning rate are our choice, and are not tuned.
model:
  policy: {lora: {rank: 32, alpha: 64}}
  optimizer: {lr: 1.0e-5}
trainer:
  strategy: auto
  devices: 1
