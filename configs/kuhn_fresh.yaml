# Kuhn poker with a fresh deal for each hand, so that only reading the opponent pays.
# A small model learns it from scratch, with transcripts as its memory.
extends: games/kuhn
data:
  env: {seats: [0]}
  groups: 192
  group_size: 8
  validation: {tasks: 8192, temperature: 0}
model:
  policy:
    name: scratch
    lora: null
    scratch: {vocabulary: 400}
  rollout:
    start: fresh
    action: {format: choice}
    list_actions: false
  memory: transcripts
  objective: {name: differential, gamma_step: 1.0, gamma_episode: 0.8}
  normalizer: {name: gigpo, anchors: per_episode, score_weight: 0}
  loss:
    entropy: 0
    uniform_kl: [[0, 0.5], [200, 0.15], [300, 0.03]]
  optimizer:
    lr: [[0, 3.0e-4], [10, 2.0e-3], [300, 3.0e-4]]
    betas: [0.9, 0.99]
    micro_batch_tokens: 512
run: {checkpoint_every: 50, rollouts_every: 50}
trainer:
  max_steps: 300
  val_check_interval: 50
  precision: 32-true
