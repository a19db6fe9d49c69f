# The paper's Sokoban: generated rooms of 6 x 6 with two boxes. `--data.env.path` names level files.
data:
  env: {name: sokoban}
  groups: 16
  group_size: 8
  validation: {tasks: 256, temperature: 0}
  test: {tasks: 256, temperature: 0}
model:
  policy:
    name: scratch
    lora: null
    scratch:
      words: ["Sokoban. Push every box onto a target. You can push one box at a time, and never pull. Symbols: # wall, _ floor, O target, X box, √ box on a target, P you, S you on a target. Each turn, give one to three moves, separated by commas: up, down, left or right. You have 7 turns.\n\n",
              "Note 1: ", "\nNote 2: ", "\nThis episode:\n", "This episode:\n", "won", "stuck",
              "lost",
              "0: # # # # # #\n1: #", "\n0: # # # # # #\n1: #", " #\n2: #", " #\n3: #", " #\n4: #",
              " #\n5: # # # # # #",
              " #", " _", " O", " X", " √", " P", " S",
              "\nYou: up", "\nYou: down", "\nYou: left", "\nYou: right",
              "up", "down", "left", "right", ", up", ", down", ", left", ", right",
              "\nYou solved it.", "\nIt can no longer be solved.", "\nYou ran out of turns.",
              "\nHint: start with "]
  rollout:
    episodes: 3
    action: {format: choice}
    reflection: {format: choice}
    list_actions: false
    stop_on_success: true
  memory: reflections
  objective: {name: differential, gamma_step: 0.95, gamma_episode: 0.8}
  normalizer: {name: gigpo, anchors: per_episode, score_weight: 0}
  warm_start: {steps: 20, tasks: 8, lr: 1.0e-3}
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
