# Two arms of `methods` again: five seeds, checked every third step, are too coarse for a ratio.
seeds: [101, 102, 103, 104, 105, 106, 107, 108, 109, 110, 111, 112, 113, 114, 115, 116, 117, 118, 119, 120]
config: {extends: [small/kuhn, baselines/mage]}
arms:
  paper: {}
  lookahead:
    model: {normalizer: lookahead}
overrides:
  data: {validation: {exact: true}}
  trainer: {val_check_interval: 1}
reach: 0.3767
columns:
  Last hand: in_domain.episodes.-1.reward
  No memory: in_domain.no_memory.-1.reward
  Adapted: in_domain.adapted
