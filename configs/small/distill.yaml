# Self-distillation: every lake has the same controls, and the agent with its note teaches itself
# without.
data:
  env:
    name: frozen_lake
    sides: [5, 6]
    distance: [5, 7]
    max_turns: 7
    holes: 0.1
    controls: [left, up, right, down]
    show_map: false
  groups: 2
  group_size: 2
  validation: {tasks: 512, temperature: 1, top_p: 1, top_k: 0}  # as it plays in training
  test: {tasks: 2048, temperature: 1, top_p: 1, top_k: 0}
model:
  policy:
    name: scratch
    lora: null
    scratch: {vocabulary: 400}
  rollout:
    episodes: 2
    start: fresh
    action: {format: choice}
    reflection: {format: bare, max_tokens: 6}
    list_actions: false
  memory: one_note
  objective: single_episode
  normalizer: grpo
  # Teaches to play, and to write and read notes. With shuffled controls, it tells nothing of ours.
  warm_start:
    teacher: {name: elsewhere, env: {controls: null}}
    steps: 700
    tasks: 12
    lr: 3.0e-3
  loss: {policy: {name: distill, untaught: 0, teacher_rate: 0}, entropy: 0}
  optimizer:
    lr: [[12, 2.0e-3], [32, 3.0e-4]]
    betas: [0.8, 0.99]
run: {checkpoint_every: 50, rollouts_every: 50}
trainer:
  max_steps: 32
  val_check_interval: 2
  precision: 32-true
