# Three Bernoulli arms and three pulls an episode, with transcripts as memory.
data:
  env: {name: bandit, arms: 3, pulls: 3}
  groups: 48
  group_size: 8
  validation: {tasks: 1024, temperature: 0}
  test: {tasks: 2048, temperature: 0}
model:
  policy:
    name: scratch
    lora: null
    scratch: {vocabulary: 200}
  rollout:
    episodes: 3
    action: {format: choice}
    list_actions: false
  memory: transcripts
  objective: {name: differential, gamma_step: 0.95, gamma_episode: 0.8}
  normalizer: local
  loss:
    entropy: 0
    uniform_kl: [[0, 0.1], [60, 0.02]]
  optimizer:
    lr: [[0, 3.0e-4], [10, 2.0e-3], [60, 5.0e-4], [120, 1.0e-4]]
    betas: [0.9, 0.99]
    micro_batch_tokens: 512
run: {checkpoint_every: 50, rollouts_every: 50}
trainer:
  max_steps: 120
  val_check_interval: 30
  precision: 32-true
