# Tic-Tac-Toe against itself alone. Only the test meets MCTS.
extends: small/self_play
data:
  env: {name: tictactoe}
  population:
    others: {name: pool, opponents: [{name: minimax, player: minimax}]}
  groups: 128
  validation: {exact: false, tasks: 256, temperature: 0}
  test: {exact: false, tasks: 1024, temperature: 0}
  panels:
    mcts_1000:
      population: {name: pool, opponents: [{name: mcts_1000, player: {name: mcts, simulations: 1000}}]}
      tasks: 1024
      temperature: 0
model:
  policy:
    scratch: {vocabulary: 400}
  loss: {entropy: 2}
  optimizer:
    lr: [[0, 3.0e-4], [10, 2.0e-3], [200, 5.0e-4]]
    betas: [0.9, 0.99]
trainer:
  max_steps: 200
  val_check_interval: 50
