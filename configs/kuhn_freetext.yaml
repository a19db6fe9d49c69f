# The quickstart, with notes that the model writes freely, a sentence or two each.
extends: kuhn_quickstart
data:
  groups: 128
  validation: {tasks: 512}
model:
  policy:
    lora: {rank: 8, alpha: 32}
  rollout:
    reflection: {format: bare, max_tokens: 16}
    misreport_penalty: 10  # else the notes drift from the facts before they are read
  warm_start: {steps: 20, tasks: 4, lr: 1.0e-3}
