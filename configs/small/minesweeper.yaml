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
    scratch:
      words: ["Minesweeper, with 3 mines. Open every other cell; a mine ends the episode. ? is closed, . has no mine beside it, a digit counts the mines among its eight neighbours, and * is a mine. Each turn, open a cell as (row, column), counted from 1. You have 7 turns.\n\n",
              "Note 1: ", "\nNote 2: ", "\nThis episode:\n", "This episode:\n", "won", "lost", "mine at ",
              "Row 1:", "\nRow 1:", "\nRow 2:", "\nRow 3:", "\nRow 4:", "\nRow 5:", "\nRow 6:", " ?", " .", " *",
              " 1", " 2", " 3",
              " ? ? ?", " ? ? .", " ? ? 1", " ? ? 2", " ? . ?", " ? . .", " ? . 1", " ? . 2", " ? 1 ?", " ? 1 .",
              " ? 1 1", " ? 1 2", " ? 2 ?", " ? 2 .", " ? 2 1", " ? 2 2", " . ? ?", " . ? .", " . ? 1", " . ? 2",
              " . . ?", " . . .", " . . 1", " . . 2", " . 1 ?", " . 1 .", " . 1 1", " . 1 2", " . 2 ?", " . 2 .",
              " . 2 1", " . 2 2", " 1 ? ?", " 1 ? .", " 1 ? 1", " 1 ? 2", " 1 . ?", " 1 . .", " 1 . 1", " 1 . 2",
              " 1 1 ?", " 1 1 .", " 1 1 1", " 1 1 2", " 1 2 ?", " 1 2 .", " 1 2 1", " 1 2 2", " 2 ? ?", " 2 ? .",
              " 2 ? 1", " 2 ? 2", " 2 . ?", " 2 . .", " 2 . 1", " 2 . 2", " 2 1 ?", " 2 1 .", " 2 1 1", " 2 1 2",
              " 2 2 ?", " 2 2 .", " 2 2 1", " 2 2 2",
              "(1, 1)", "(1, 2)", "(1, 3)", "(1, 4)", "(1, 5)", "(1, 6)", "(2, 1)", "(2, 2)", "(2, 3)", "(2, 4)",
              "(2, 5)", "(2, 6)", "(3, 1)", "(3, 2)", "(3, 3)", "(3, 4)", "(3, 5)", "(3, 6)", "(4, 1)", "(4, 2)",
              "(4, 3)", "(4, 4)", "(4, 5)", "(4, 6)", "(5, 1)", "(5, 2)", "(5, 3)", "(5, 4)", "(5, 5)", "(5, 6)",
              "(6, 1)", "(6, 2)", "(6, 3)", "(6, 4)", "(6, 5)", "(6, 6)",
              "\nYou: ", "\nYou won.", "\nYou hit a mine.", "\nYou ran out of turns."]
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
