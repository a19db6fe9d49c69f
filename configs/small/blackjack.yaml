# ORBIT's Blackjack, with transcripts as memory.
data:
  env: {name: blackjack}
  groups: 16
  group_size: 8
  validation: {tasks: 1024, temperature: 0}
  test: {tasks: 1024, temperature: 0}
model:
  policy:
    name: scratch
    lora: null
    scratch: {vocabulary: 600}
  rollout:
    episodes: 3
    action: {format: choice}
    list_actions: false
  memory: transcripts
  objective: {name: differential, gamma_step: 0.95, gamma_episode: 0.8}
  normalizer: {name: gigpo, anchors: per_episode, score_weight: 0}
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
