# QuestA for SmolLM2-135M: sums too long for it, with the start of the working to read.
data:
  env: {name: long_sums, additions: [7, 7]}
  curriculum:
    name: questa
    hints: [[0, 0.72], [2, 0.58], [7, 0.43], [12, 0.29], [17, 0.15], [22, 0]]  # from 5 lines of 7
    samples: 0
    keep: [0, 1]
  groups: 8
  group_size: 8
  validation: {tasks: 32, temperature: 0}
  test: {tasks: 256, temperature: 0}
model:
  policy:
    name: HuggingFaceTB/SmolLM2-135M-Instruct
    lora: {rank: 16, alpha: 32, targets: [q_proj, v_proj, o_proj, down_proj]}
  rollout:
    episodes: 1
    action: {format: bare, max_tokens: 80}
  memory: none
  objective: single_episode
  normalizer: grpo
  # Teaches to write the last one or two lines of the working, after a hint of all the others.
  warm_start:
    teacher: {name: elsewhere, env: {additions: [1, 7]}, hints: [0.72, 0.72, 0.86]}
    steps: 40
    tasks: 8
    lr: [[20, 1.0e-3], [40, 1.0e-4]]
  loss: {entropy: 0}
  optimizer: {lr: 2.0e-4, betas: [0.8, 0.95]}
run: {checkpoint_every: 8, rollouts_every: 6}
trainer:
  max_steps: 40
  val_check_interval: 10
