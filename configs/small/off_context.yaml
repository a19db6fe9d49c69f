# Off-Context GRPO on a wide lake: it plays with hints that it reads, and is trained without them.
data:
  env:
    name: frozen_lake
    sides: [6, 7]
    distance: [8, 10]
    max_turns: 10
    holes: 0.1
    controls: [left, up, right, down]
    show_map: false
  curriculum: {name: questa, hints: [[0, 0.8], [40, 0.5], [80, 0.25]], samples: 0, keep: [0, 1]}
  groups: 8
  group_size: 16
  validation: {tasks: 256, temperature: 0}
  test: {tasks: 2048, temperature: 0}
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
  objective: single_episode
  normalizer: grpo
  warm_start: {teacher: {name: hint_reader, share: 0.8}, steps: 60, tasks: 16, lr: 3.0e-3}
  loss: {policy: off_context, entropy: 0, uniform_kl: 0.003}
  optimizer:
    lr: [[0, 3.0e-4], [10, 2.0e-3], [120, 3.0e-4]]
    betas: [0.9, 0.99]
run: {checkpoint_every: 50, rollouts_every: 50}
trainer:
  max_steps: 120
  val_check_interval: 20
  precision: 32-true
