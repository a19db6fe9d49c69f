# LaMer's Minesweeper. A note names the mine that was hit. `--data.env.variant orbit` plays ORBIT's.
data:
  env: {name: minesweeper}
  groups: 8
  group_size: 8
  validation: {tasks: 256, temperature: 0}
  test: {tasks: 1024, temperature: 0}
model:
  policy:
    name: scratch
    lora: null
    scratch: {vocabulary: 600}
  rollout:
    episodes: 3
    action: {format: choice}
    reflection: {format: choice}
    list_actions: false
    misreport_penalty: 5
  memory: reflections
  objective: {name: cumulative, gamma_step: 0.8, gamma_episode: 0.3, pay_each_step: true}
  normalizer: {name: local, divide_by_std: true}
  warm_start: {steps: 150, tasks: 8, lr: 3.0e-3}
  loss: {entropy: 0.02, explore: actions}
  optimizer:
    lr: [[0, 3.0e-4], [10, 2.0e-3], [120, 1.0e-3]]
    betas: [0.9, 0.99]
run: {checkpoint_every: 40, rollouts_every: 40}
trainer:
  max_steps: 120
  val_check_interval: 40
  precision: 32-true
