# The quickstart, with notes that the model writes freely, a sentence or two each.
extends: kuhn_quickstart
data:
  groups: 192
  validation: {tasks: 512}
model:
  policy:
    lora: {rank: 8, alpha: 16}
  rollout:
    reflection: {format: bare, max_tokens: 16}
    misreport_penalty: 10  # else the notes drift from the facts before they are read
  normalizer:
    {name: lookahead, step_weight: 0.6, move_weight: 0.6, first_move_weight: 0, note_weight: 0.6, prior: 0}
  warm_start: {steps: 20, tasks: 4, lr: 1.5e-3}
  optimizer:
    lr: [[0, 1.0e-4], [6, 1.0e-3], [22, 1.0e-3], [40, 1.0e-4]]
trainer:
  max_steps: 40
