# 8 GSM8K problems, with 8 replies of exactly 64 tokens each.
extends: common.yaml
data:
  env: {name: noisy_math}
  groups: 8
  group_size: 8
model:
  rollout: {episodes: 1, action: {format: bare, max_tokens: 64}}
  memory: none
  objective: single_episode
  normalizer: grpo
  loss: {entropy: 0}
