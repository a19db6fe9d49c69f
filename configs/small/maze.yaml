# ORBIT's maze. The agent notes whether it won, and after a loss must try another way.
data:
  env: {name: maze, offer_walls: false, held_out_levels: 1024}
  groups: 12
  group_size: 8
  validation: {tasks: 256, temperature: 0}
  test: {tasks: 1024, temperature: 0}
model:
  policy:
    name: scratch
    lora: null
    scratch: {vocabulary: 600}  # room for a token for each line
  rollout:
    episodes: 3
    action: {format: choice}
    reflection: {format: choice}
    list_actions: false
    misreport_penalty: 1
  memory: reflections
  objective: {name: cumulative, gamma_step: 0.95, gamma_episode: 0.3}
  normalizer: {name: local, divide_by_std: true}
  warm_start: {steps: 20, tasks: 32, lr: 1.0e-3}
  loss: {entropy: 0, uniform_kl: [[60, 0.02], [160, 0.005]], explore: actions}
  optimizer:
    lr: [[0, 5.0e-4], [10, 2.0e-3], [160, 1.5e-3], [280, 5.0e-4]]
    betas: [0.9, 0.99]
run: {checkpoint_every: 50, rollouts_every: 50}
trainer:
  max_steps: 280
  val_check_interval: 70
  precision: 32-true
