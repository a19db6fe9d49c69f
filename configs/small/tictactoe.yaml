# Tic-Tac-Toe against the paper's pool. How a game ended tells the agent whom it may be facing.
extends: games/tictactoe
data:
  groups: 16
  group_size: 8
  validation: {tasks: 256, temperature: 0}
  test: {tasks: 16384, temperature: 1, top_p: 1, top_k: 0}  # as it plays in training
model:
  policy:
    name: scratch
    lora: null
    scratch: {vocabulary: 400}
  rollout:
    action: {format: choice}
    reflection: {format: choice}
    list_actions: false
    misreport_penalty: 20
  memory: reflections
  objective: {name: differential, gamma_episode: 0.9}
  normalizer: {name: lookahead, group_by: [opponent, seat]}
  warm_start: {steps: 60, tasks: 8, lr: 1.0e-3}
  loss:
    entropy: 0
    uniform_kl: [[0, 0.3], [240, 0.15]]
    explore: actions
  optimizer:
    lr: [[0, 3.0e-4], [10, 2.0e-3], [160, 2.0e-3], [240, 5.0e-4]]
    betas: [0.9, 0.99]
run: {checkpoint_every: 50, rollouts_every: 50}
trainer:
  max_steps: 240
  val_check_interval: 20
  precision: 32-true
