# QuestA for SmolLM2-135M: sums too long for it, with the start of the working to read.
data:
  env: {name: long_sums, additions: [9, 9]}
  curriculum:
    name: questa
    hints: [[0, 0.89], [3, 0.78], [12, 0.67], [20, 0.56], [28, 0.45], [34, 0.25]]
    samples: 0
    keep: [0, 1]
  groups: 8
  group_size: 8
  validation: {tasks: 64, temperature: 0}
  test: {tasks: 256, temperature: 0}
model:
  policy:
    name: HuggingFaceTB/SmolLM2-135M-Instruct
    lora: {rank: 16, alpha: 32, targets: [q_proj, v_proj, o_proj, down_proj]}
  rollout:
    episodes: 1
    action: {format: bare, max_tokens: 112}
  memory: none
  objective: single_episode
  normalizer: grpo
  # Teaches to write the working of sums with up to three additions, and to go on from a hint.
  warm_start:
    teacher: {name: elsewhere, env: {additions: [1, 3]}, hints: [0, 0.4, 0.5, 0.7]}
    steps: 32
    tasks: 8
    lr: [[16, 1.0e-3], [32, 1.0e-4]]
  loss: {entropy: 0}
  optimizer: {lr: 2.0e-4, betas: [0.8, 0.95]}
run: {checkpoint_every: 8, rollouts_every: 2}
trainer:
  max_steps: 40
  val_check_interval: 20
