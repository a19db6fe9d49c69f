# QuestA on ORBIT's maze, where a model that moves at random almost never finds the goal.
# A model from scratch cannot read a plan, so the hint's moves are played for it.
data:
  env: {name: maze, hints: played, train_levels: 512, held_out_levels: 512}
  curriculum: {name: questa, hints: [[0, 0.5], [80, 0.25]], samples: 8, max_redraws: 2}
  groups: 4
  group_size: 16
  validation: {tasks: 256, temperature: 0}
  test: {tasks: 512, temperature: 0}
model:
  policy:
    name: scratch
    lora: null
    scratch:
      words: ["Find the goal of a maze, which is the same in every episode. You see your (row, column) and what lies beside you. Each turn, move up, down, left or right; walking into a wall wastes the turn. You have 9 turns.\n\nThis episode:\n",
              "At (1, 1):", "At (1, 2):", "At (1, 3):", "At (1, 4):", "At (1, 5):", "At (2, 1):", "At (2, 2):",
              "At (2, 3):", "At (2, 4):", "At (2, 5):", "At (3, 1):", "At (3, 2):", "At (3, 3):", "At (3, 4):",
              "At (3, 5):", "At (4, 1):", "At (4, 2):", "At (4, 3):", "At (4, 4):", "At (4, 5):", "At (5, 1):",
              "At (5, 2):", "At (5, 3):", "At (5, 4):", "At (5, 5):", " up wall, down wall, left wall, right path",
              " up wall, down wall, left wall, right goal", " up wall, down wall, left path, right wall",
              " up wall, down wall, left path, right path", " up wall, down wall, left path, right goal",
              " up wall, down wall, left goal, right wall", " up wall, down wall, left goal, right path",
              " up wall, down path, left wall, right wall", " up wall, down path, left wall, right path",
              " up wall, down path, left wall, right goal", " up wall, down path, left path, right wall",
              " up wall, down path, left path, right path", " up wall, down path, left path, right goal",
              " up wall, down path, left goal, right wall", " up wall, down path, left goal, right path",
              " up wall, down goal, left wall, right wall", " up wall, down goal, left wall, right path",
              " up wall, down goal, left path, right wall", " up wall, down goal, left path, right path",
              " up path, down wall, left wall, right wall", " up path, down wall, left wall, right path",
              " up path, down wall, left wall, right goal", " up path, down wall, left path, right wall",
              " up path, down wall, left path, right path", " up path, down wall, left path, right goal",
              " up path, down wall, left goal, right wall", " up path, down wall, left goal, right path",
              " up path, down path, left wall, right wall", " up path, down path, left wall, right path",
              " up path, down path, left wall, right goal", " up path, down path, left path, right wall",
              " up path, down path, left path, right path", " up path, down path, left path, right goal",
              " up path, down path, left goal, right wall", " up path, down path, left goal, right path",
              " up path, down goal, left wall, right wall", " up path, down goal, left wall, right path",
              " up path, down goal, left path, right wall", " up path, down goal, left path, right path",
              " up goal, down wall, left wall, right wall", " up goal, down wall, left wall, right path",
              " up goal, down wall, left path, right wall", " up goal, down wall, left path, right path",
              " up goal, down path, left wall, right wall", " up goal, down path, left wall, right path",
              " up goal, down path, left path, right wall", " up goal, down path, left path, right path",
              "\nYou: up\n", "\nYou: down\n", "\nYou: left\n", "\nYou: right\n", "up", "down", "left", "right"]
  rollout:
    episodes: 1
    action: {format: choice}
    list_actions: false
  memory: none
  objective: {name: single_episode, gamma_step: 0.9}
  normalizer: {name: gigpo, score_weight: 0.3, divide_by_std: true}
  loss: {entropy: 0, uniform_kl: 0.03}
  optimizer:
    lr: [[0, 5.0e-4], [10, 3.0e-3], [200, 1.0e-3]]
    betas: [0.9, 0.99]
run: {checkpoint_every: 50, rollouts_every: 50}
trainer:
  max_steps: 200
  val_check_interval: 25
  precision: 32-true
