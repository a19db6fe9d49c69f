# One group of 8: three episodes of three turns, replies of 32 tokens and reflections of 64.
extends: common.yaml
data:
  env: {name: noisy_sokoban, max_turns: 3}
  groups: 1
  group_size: 8
model:
  rollout:
    action: {format: tagged, max_tokens: 32}
    reflection: {format: plain, max_tokens: 64}
    list_actions: false
  loss: {entropy: 0}
