# ORBIT's maze. Between episodes the agent notes whether it won or lost.
data:
  env: {name: maze}
  groups: 32
  group_size: 8
  validation: {tasks: 256, temperature: 0}
  test: {tasks: 256, temperature: 0}
model:
  policy:
    name: scratch
    lora: null
    scratch:
      words: ["Find the goal of a maze, which is the same in every episode. You see your (row, column) and what lies beside you. Each turn, move up, down, left or right; walking into a wall wastes the turn. You have 9 turns.\n\n",
              "Note 1: ", "\nNote 2: ", "\nThis episode:\n", "This episode:\n", "won", "lost",
              "At (1, 1):", "At (1, 2):", "At (1, 3):", "At (1, 4):", "At (1, 5):", "At (2, 1):",
              "At (2, 2):", "At (2, 3):", "At (2, 4):", "At (2, 5):", "At (3, 1):", "At (3, 2):",
              "At (3, 3):", "At (3, 4):", "At (3, 5):", "At (4, 1):", "At (4, 2):", "At (4, 3):",
              "At (4, 4):", "At (4, 5):", "At (5, 1):", "At (5, 2):", "At (5, 3):", "At (5, 4):",
              "At (5, 5):",
              " up wall,", " up path,", " up goal,", " down wall,", " down path,", " down goal,",
              " left wall,", " left path,", " left goal,", " right wall", " right path",
              " right goal",
              "\nYou: up\n", "\nYou: down\n", "\nYou: left\n", "\nYou: right\n",
              "You reached the goal.", "\nYou ran out of turns.", "\nHint: start with ",
              "up", "down", "left", "right", ", up", ", down", ", left", ", right"]
  rollout:
    episodes: 3
    action: {format: choice}
    reflection: {format: choice}
    list_actions: false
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
