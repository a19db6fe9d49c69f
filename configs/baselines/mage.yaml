# MAGE: reflections, and each episode scored by its gain over the last. Stack it on a task's config.
data:
  group_size: 8
model:
  rollout: {episodes: 3}
  memory: reflections
  objective: {name: differential, gamma_step: 0.95, gamma_episode: 0.6}
  normalizer: {name: gigpo, anchors: pooled, score_weight: 1, step_weight: 1, divide_by_std: false}
