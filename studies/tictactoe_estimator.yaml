# The paper's estimator against the local one, by the episodes to an equal reward.
seeds: [101, 102, 103]
config: {extends: small/tictactoe}
arms:
  paper:
    model:
      normalizer: {name: gigpo, anchors: pooled, score_weight: 1}
  local: {}
overrides:
  data: {test: {tasks: 512, temperature: 0}}
  trainer: {max_steps: 100, val_check_interval: 10}
reach: 1
columns:
  Third game after 100 steps: in_domain.episodes.-1.reward
