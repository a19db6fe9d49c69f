# The paper's Sokoban: generated rooms of 6 x 6 with two boxes. `--data.env.path` names level files.
# Left alone, a model from scratch learns only to move little. So only wins count, and hints
# start it near the end.
data:
  env: {name: sokoban, hints: played, held_out_levels: 512}
  curriculum: {name: adaptive_hints, target: 0.4, start: 0.9, fade: [350, 450]}
  groups: 8
  group_size: 8
  validation: {tasks: 256}
  test: {tasks: 512, samples: 4}
model:
  policy:
    name: scratch
    lora: null
    scratch: {vocabulary: 700}
  rollout:
    episodes: 1
    action: {format: choice}
    list_actions: false
  memory: none
  objective: {name: success_count, gamma_step: 0.8}
  normalizer: {name: gigpo, score_weight: 0.5, divide_by_std: true}
  loss: {entropy: 0, uniform_kl: 0.02}
  optimizer:
    lr: [[0, 3.0e-4], [10, 2.0e-3], [450, 3.0e-4]]
    betas: [0.9, 0.99]
run: {checkpoint_every: 50, rollouts_every: 50}
trainer:
  max_steps: 450
  val_check_interval: 75
  precision: 32-true
