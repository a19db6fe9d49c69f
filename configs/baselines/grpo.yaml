# GRPO: single episodes with no memory, each compared with its group. Stack it on a task's config.
data:
  group_size: 24  # as many episodes as 8 meta-episodes of three
model:
  rollout: {episodes: 1}
  memory: none
  objective: single_episode
  normalizer: {name: grpo, divide_by_std: true}
  warm_start: {steps: 0}
