# Kuhn poker against itself alone. An equilibrium player is met in the panels only.
data:
  env: {name: kuhn, reward_scale: 1}
  population:
    name: self_play
    others: {name: pool, opponents: [{name: cfr, player: cfr}]}
  groups: 256
  group_size: 2
  validation: {exact: true}
  test: {exact: true}
model:
  policy:
    name: scratch
    lora: null
    scratch: {vocabulary: 200}
  rollout:
    episodes: 1
    action: {format: choice}
    list_actions: false
  memory: none
  objective: single_episode
  normalizer: spiral
  loss:
    # The bonus and a falling rate damp the cycle in which each seat chases the other's last play.
    entropy: [[0, 0.3], [100, 0.12], [300, 0.06]]
  optimizer:
    lr: [[0, 3.0e-4], [10, 1.0e-3], [60, 1.5e-4], [250, 4.0e-5], [500, 2.0e-6]]
    betas: [0, 0.99]
run: {checkpoint_every: 100, rollouts_every: 100}
trainer:
  max_steps: 500
  val_check_interval: 100
  precision: 32-true
