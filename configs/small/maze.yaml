# ORBIT's maze. The agent notes whether it won, and after a loss must try another way.
data:
  env: {name: maze, offer_walls: false, held_out_levels: 1024}
  groups: 12
  group_size: 8
  validation: {tasks: 256, temperature: 0}
  test: {tasks: 1024, temperature: 0}
model:
  policy:
    name: scratch
    lora: null
    scratch:
      words: ["Find the goal of a maze, which is the same in every episode. You see your (row, column) and what lies beside you. Each turn, move up, down, left or right; walking into a wall wastes the turn. You have 9 turns.\n\n",
              "This episode:\n", "Note 1: ", "Note 2: ", "won", "lost", "Note 1: won\n", "Note 1: lost\n",
              "Note 2: won\n", "Note 2: lost\n",
              "At (1, 1):", "At (1, 2):", "At (1, 3):", "At (1, 4):", "At (1, 5):", "At (2, 1):", "At (2, 2):",
              "At (2, 3):", "At (2, 4):", "At (2, 5):", "At (3, 1):", "At (3, 2):", "At (3, 3):", "At (3, 4):",
              "At (3, 5):", "At (4, 1):", "At (4, 2):", "At (4, 3):", "At (4, 4):", "At (4, 5):", "At (5, 1):",
              "At (5, 2):", "At (5, 3):", "At (5, 4):", "At (5, 5):",
              " up wall, down wall, left wall, right path", " up wall, down wall, left wall, right goal",
              " up wall, down wall, left path, right wall", " up wall, down wall, left path, right path",
              " up wall, down wall, left path, right goal", " up wall, down wall, left goal, right wall",
              " up wall, down wall, left goal, right path", " up wall, down path, left wall, right wall",
              " up wall, down path, left wall, right path", " up wall, down path, left wall, right goal",
              " up wall, down path, left path, right wall", " up wall, down path, left path, right path",
              " up wall, down path, left path, right goal", " up wall, down path, left goal, right wall",
              " up wall, down path, left goal, right path", " up wall, down goal, left wall, right wall",
              " up wall, down goal, left wall, right path", " up wall, down goal, left path, right wall",
              " up wall, down goal, left path, right path", " up path, down wall, left wall, right wall",
              " up path, down wall, left wall, right path", " up path, down wall, left wall, right goal",
              " up path, down wall, left path, right wall", " up path, down wall, left path, right path",
              " up path, down wall, left path, right goal", " up path, down wall, left goal, right wall",
              " up path, down wall, left goal, right path", " up path, down path, left wall, right wall",
              " up path, down path, left wall, right path", " up path, down path, left wall, right goal",
              " up path, down path, left path, right wall", " up path, down path, left path, right path",
              " up path, down path, left path, right goal", " up path, down path, left goal, right wall",
              " up path, down path, left goal, right path", " up path, down goal, left wall, right wall",
              " up path, down goal, left wall, right path", " up path, down goal, left path, right wall",
              " up path, down goal, left path, right path", " up goal, down wall, left wall, right wall",
              " up goal, down wall, left wall, right path", " up goal, down wall, left path, right wall",
              " up goal, down wall, left path, right path", " up goal, down path, left wall, right wall",
              " up goal, down path, left wall, right path", " up goal, down path, left path, right wall",
              " up goal, down path, left path, right path",
              "\nYou: up\n", "\nYou: down\n", "\nYou: left\n", "\nYou: right\n", "up", "down", "left", "right",
              "You reached the goal.", "\nYou ran out of turns."]
  rollout:
    episodes: 3
    action: {format: choice}
    reflection: {format: choice}
    list_actions: false
    misreport_penalty: 1
  memory: reflections
  objective: {name: cumulative, gamma_step: 0.95, gamma_episode: 0.3}
  normalizer: {name: local, divide_by_std: true}
  warm_start: {steps: 20, tasks: 32, lr: 1.0e-3}
  loss: {entropy: 0, uniform_kl: [[60, 0.02], [160, 0.005]], explore: actions}
  optimizer:
    lr: [[0, 5.0e-4], [10, 2.0e-3], [160, 1.5e-3], [280, 5.0e-4]]
    betas: [0.9, 0.99]
run: {checkpoint_every: 50, rollouts_every: 50}
trainer:
  max_steps: 280
  val_check_interval: 70
  precision: 32-true
