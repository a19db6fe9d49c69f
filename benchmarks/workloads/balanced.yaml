# On one core each, vLLM's sampling and the update take about as long. `epochs` sets the balance.
extends: common.yaml
data:
  env: {name: noisy_sokoban, max_turns: 1}
  groups: 4
  group_size: 4
model:
  rollout: {episodes: 1, action: {format: bare, max_tokens: 32}, list_actions: false}
  memory: none
  objective: single_episode
  normalizer: grpo
  loss: {entropy: 0}
  optimizer: {epochs: 2}
