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
    scratch:
      words: ["Tic-Tac-Toe. Take turns to mark a free cell, named by its number. Three marks in a row, column or diagonal win. X moves first. You are X.\n\n",
              "Tic-Tac-Toe. Take turns to mark a free cell, named by its number. Three marks in a row, column or diagonal win. X moves first. You are O.\n\n",
              "This episode:\n", "won", "lost", "drew",
              "Note 1: won\n", "Note 1: lost\n", "Note 1: drew\n",
              "Note 2: won\n", "Note 2: lost\n", "Note 2: drew\n", "Note 1: ", "Note 2: ",
              "They: 0\n", "They: 1\n", "They: 2\n", "They: 3\n", "They: 4\n", "They: 5\n", "They: 6\n", "They: 7\n",
              "They: 8\n",
              "\nYou: 0\n", "\nYou: 1\n", "\nYou: 2\n", "\nYou: 3\n", "\nYou: 4\n", "\nYou: 5\n", "\nYou: 6\n",
              "\nYou: 7\n", "\nYou: 8\n",
              "\nYou won", "\nYou lost", "\nYou drew",
              "0 1 2\n", "0 1 X\n", "0 1 O\n", "0 X 2\n", "0 X X\n", "0 X O\n", "0 O 2\n", "0 O X\n", "0 O O\n",
              "X 1 2\n", "X 1 X\n", "X 1 O\n", "X X 2\n", "X X X\n", "X X O\n", "X O 2\n", "X O X\n", "X O O\n",
              "O 1 2\n", "O 1 X\n", "O 1 O\n", "O X 2\n", "O X X\n", "O X O\n", "O O 2\n", "O O X\n", "O O O\n",
              "3 4 5\n", "3 4 X\n", "3 4 O\n", "3 X 5\n", "3 X X\n", "3 X O\n", "3 O 5\n", "3 O X\n", "3 O O\n",
              "X 4 5\n", "X 4 X\n", "X 4 O\n", "X X 5\n", "X O 5\n", "O 4 5\n", "O 4 X\n", "O 4 O\n", "O X 5\n",
              "O O 5\n",
              "6 7 8", "6 7 X", "6 7 O", "6 X 8", "6 X X", "6 X O", "6 O 8", "6 O X", "6 O O", "X 7 8", "X 7 X",
              "X 7 O", "X X 8", "X X X", "X X O", "X O 8", "X O X", "X O O", "O 7 8", "O 7 X", "O 7 O", "O X 8",
              "O X X", "O X O", "O O 8", "O O X", "O O O"]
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
