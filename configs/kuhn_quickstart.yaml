extends: games/kuhn
data:
  env: {seats: [0]}
  groups: 192
  group_size: 8
  validation: {tasks: 2048, temperature: 0}
model:
  policy:
    name: HuggingFaceTB/SmolLM2-135M-Instruct
    lora: {rank: 16, alpha: 32, targets: [q_proj, v_proj, o_proj, down_proj]}
  rollout:
    episodes: 3
    start: same
    action: {format: choice}
    reflection: {format: choice}
    list_actions: false
  memory: reflections
  objective: {name: differential, gamma_step: 1.0, gamma_episode: 0.6}
  normalizer: {name: gigpo, anchors: per_episode, score_weight: 0}
  warm_start: {steps: 8, tasks: 8, lr: 1.0e-3}
  loss:
    entropy: 0
    uniform_kl: [[0, 0.4], [25, 0.15]]
    explore: actions
  optimizer:
    lr: [[0, 2.0e-4], [4, 1.0e-3], [18, 1.0e-3], [24, 3.0e-4]]
    micro_batch_tokens: 512
trainer:
  max_steps: 25
  val_check_interval: 5
