# LaMer's Minesweeper, with transcripts as memory. `--data.env.variant orbit` plays ORBIT's.
data:
  env: {name: minesweeper}
  groups: 8
  group_size: 8
  validation: {tasks: 256, temperature: 0}
  test: {tasks: 256, temperature: 0}
model:
  policy:
    name: scratch
    lora: null
    scratch:
      words: ["Minesweeper, with 3 mines. Open every other cell; a mine ends the episode. ? is closed, . has no mine beside it, a digit counts the mines among its eight neighbours, and * is a mine. Each turn, open a cell as (row, column), counted from 1. You have 7 turns.\n\n",
              "Episode 1: ", "\nEpisode 2: ", "\nThis episode:\n", "This episode:\n",
              "Row 1:", "\nRow 1:", "\nRow 2:", "\nRow 3:", "\nRow 4:", "\nRow 5:", "\nRow 6:",
              " ?", " .", " *", " 1", " 2", " 3",
              "\nYou: ", "(1,", "(2,", "(3,", "(4,", "(5,", "(6,", " 1)", " 2)", " 3)", " 4)", " 5)",
              " 6)",
              "\nYou won.", "\nYou hit a mine.", "\nYou ran out of turns."]
  rollout:
    episodes: 3
    action: {format: choice}
    list_actions: false
    stop_on_success: true
  memory: transcripts
  objective: {name: differential, gamma_step: 0.95, gamma_episode: 0.8}
  normalizer: {name: gigpo, anchors: per_episode, score_weight: 0}
  loss:
    entropy: 0
    uniform_kl: [[0, 0.1], [200, 0.01]]
  optimizer:
    lr: [[0, 3.0e-4], [10, 2.0e-3], [200, 3.0e-4]]
    betas: [0.9, 0.99]
    micro_batch_tokens: 512
run: {checkpoint_every: 50, rollouts_every: 50}
trainer:
  max_steps: 200
  val_check_interval: 50
  precision: 32-true
