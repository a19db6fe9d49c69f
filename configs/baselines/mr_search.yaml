# MR-Search: reflections, and each episode's lead over the group carried back to those before it.
data:
  group_size: 8
model:
  rollout: {episodes: 3}
  memory: reflections
  objective: {name: cumulative}
  normalizer: {name: mr_search, gamma: 1}
