# The quickstart's task for a small model from scratch: it learns to adapt in seconds.
extends: games/kuhn
data:
  env: {seats: [0]}
  groups: 16
  group_size: 8
  validation: {tasks: 512, temperature: 0}
model:
  policy:
    name: scratch
    lora: null
    scratch: {vocabulary: 400}
  rollout:
    action: {format: choice}
    reflection: {format: choice}
    list_actions: false
    misreport_penalty: 5  # else the notes drift from the facts before they are read
  memory: reflections
  objective: differential
  normalizer: local
  warm_start: {steps: 30, tasks: 8, lr: 1.0e-3}
  loss:
    entropy: 0
    uniform_kl: [[20, 1.0], [50, 0.1]]
    explore: actions
  optimizer: {lr: 1.0e-3, betas: [0.9, 0.99], eps: 1.0e-6}
run: {checkpoint_every: 50, rollouts_every: 50}
trainer:
  max_steps: 60
  val_check_interval: 10
  precision: 32-true
