seeds: [104, 105, 106]
config: {extends: pretrained/questa}
arms:
  questa: {}
  plain:  # its replies are longer, so it samples as many tokens in fewer steps
    data: {curriculum: uniform}
    model: {optimizer: {lr: [[17, 2.0e-4], [26, 5.0e-5]]}}
    trainer: {max_steps: 26}
  start: {trainer: {max_steps: 0}}
curve: val_success/episode_1
columns:
  Success: in_domain.episodes.0.success
plots:
  Problems with no hint: [questa, plain]
