# ORBIT's suite, trained as ORBIT does: one growing chat, a cap on all turns, and a count of wins.
# `mage test` adds a panel for each of the two games that are held out.
data:
  env:
    name: mix
    parts:
      - {name: rps, env: rps}
      - {name: minesweeper, env: {name: minesweeper, variant: orbit}}
      - {name: hangman, env: hangman}
      - {name: wordle, env: wordle}
      - {name: blackjack, env: blackjack}
      - {name: maze, env: maze, held_out: true}
      - {name: mastermind, env: mastermind, held_out: true}
  population: null
  groups: 8
  group_size: 4
  validation: {tasks: 64, temperature: 0}
  test: {tasks: 256, temperature: 0}
model:
  policy:
    name: scratch
    lora: null
    scratch: {vocabulary: 600}
  rollout:
    episodes: 3
    total_turns: auto
    action: {format: choice}
    list_actions: false
  memory: chat
  objective: success_count
  normalizer: grpo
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
