# Connect the Dots: four lakes share shuffled controls, and one note is rewritten after each.
data:
  env: {name: frozen_lake, show_map: false}
  groups: 12
  group_size: 8
  validation: {tasks: 256, temperature: 0}
  test: {tasks: 1024, temperature: 0}
  panels:
    eight: {episodes: 8, tasks: 1024, temperature: 0}
model:
  policy:
    name: scratch
    lora: null
    scratch: {vocabulary: 400}
  rollout:
    episodes: 4
    start: pack
    action: {format: choice}
    reflection: {format: bare, max_tokens: 6}
    list_actions: false
    invalid_penalty: 0.1
    misreport_penalty: 1
  memory: one_note
  objective: rest_of_pack
  normalizer: by_position
  # Teaches to write the note, and to press the button for a goal nearby. It shows no hole.
  warm_start:
    teacher: {name: elsewhere, env: {distance: [1, 3], holes: 0}}
    steps: 300
    tasks: 8
    lr: 3.0e-3
  loss: {policy: rec, entropy: 0}
  optimizer:
    lr: [[0, 2.0e-4], [10, 1.0e-3], [160, 6.0e-4], [280, 1.0e-4]]
    betas: [0.9, 0.99]
run: {checkpoint_every: 50, rollouts_every: 50}
trainer:
  max_steps: 280
  val_check_interval: 40
  precision: 32-true
