# The paper's estimator against ours, by the episodes to an equal reward.
seeds: [101, 102, 103, 104, 105]
config: {extends: small/tictactoe}
arms:
  paper:
    model:
      normalizer: {name: gigpo, anchors: pooled, score_weight: 1}
  lookahead: {}
overrides:
  data: {test: {tasks: 512, temperature: 0}}
  trainer: {max_steps: 60, val_check_interval: 5}
reach: 1
columns:
  Third game after 60 steps: in_domain.episodes.-1.reward
