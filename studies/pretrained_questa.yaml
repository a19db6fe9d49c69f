seeds: [101, 102, 103]
config: {extends: pretrained/questa}
arms:
  start: {trainer: {max_steps: 0}}
  questa: {}
  plain:  # its replies are longer, so it samples as many tokens in fewer steps
    data: {curriculum: uniform}
    trainer: {max_steps: 32}
curve: val_success/episode_1
columns:
  Success: in_domain.episodes.0.success
plots:
  Sums with no hint: [questa, plain]
