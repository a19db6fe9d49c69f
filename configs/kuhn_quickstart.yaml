# SmolLM2-135M learns to adapt in Kuhn poker, with one-word reflections as its only memory.
extends: games/kuhn
data:
  env: {seats: [0]}
  groups: 256  # prompts repeat, so more groups cost little and quieten the gradient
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
  # A turn is compared only with turns in the same state and the same hand.
  normalizer: {name: gigpo, anchors: per_episode, score_weight: 0}
  warm_start: {steps: 8, tasks: 8, lr: 1.0e-3}
  loss:
    entropy: 0
    # High until the notes are read, or play collapses without them. Then low: checking a Queen
    # pays only once the call that follows is nearly certain.
    uniform_kl: [[0, 1.0], [9, 1.0], [15, 0.3], [21, 0.1]]
    explore: actions
  optimizer:
    lr: [[0, 2.0e-4], [4, 1.0e-3], [22, 1.0e-3], [32, 2.0e-4]]
    betas: [0.8, 0.95]
    micro_batch_tokens: 768
trainer:
  max_steps: 32
  val_check_interval: 8
