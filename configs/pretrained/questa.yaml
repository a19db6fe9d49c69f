# QuestA for SmolLM2-135M: word problems too long for it, with the start of the working to read.
data:
  env: {name: story_sums, events: [8, 8]}
  curriculum:
    name: questa
    hints: [[0, 0.88], [40, 0.75], [52, 0.5], [60, 0]]  # from 7 lines of 8
    samples: 0
    keep: [0, 1]
  groups: 16
  group_size: 4
  validation: {tasks: 64, temperature: 0}
  test: {tasks: 256, temperature: 0}
model:
  policy:
    name: HuggingFaceTB/SmolLM2-135M-Instruct
    lora: {rank: 16, alpha: 32, targets: [q_proj, v_proj, o_proj, down_proj]}
  rollout:
    episodes: 1
    action: {format: bare, max_tokens: 128}
  memory: none
  objective: single_episode
  normalizer: grpo
  # Teaches the form of the working and its arithmetic, with every sign drawn at random.
  warm_start:
    teacher:
      name: elsewhere
      env: {events: [4, 8], scrambled: true}
      hints: [0, 0, 0, 0.25, 0.5, 0.75, 0.88]
    steps: 160
    tasks: 8
    lr: [[60, 1.0e-3], [160, 5.0e-5]]
  loss: {entropy: 0}
  optimizer: {lr: [[48, 2.0e-4], [72, 5.0e-5]], betas: [0.8, 0.95]}
run: {checkpoint_every: 8, rollouts_every: 6}
trainer:
  max_steps: 72
  val_check_interval: 8
