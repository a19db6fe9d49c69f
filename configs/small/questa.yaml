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
    scratch: {vocabulary: 400}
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
