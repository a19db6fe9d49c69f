# SmolLM2-135M on your own prompts: a table under data/dataset with `prompt` and `answer`.
# For reward functions of your own, list their file under `plugins` and their names in `rewards`.
data:
  env: {name: dataset, path: data/dataset, rewards: [exact_match]}
  groups: 4
  group_size: 8
  validation: {tasks: 32, temperature: 0}
  test: {tasks: 64, samples: 4}
model:
  policy:
    name: HuggingFaceTB/SmolLM2-135M-Instruct
    lora: {rank: 16, alpha: 32}
  rollout:
    episodes: 1
    action: {max_tokens: 32}
    reflection: {format: plain, max_tokens: 48}
  memory: reflections
  objective: {name: cumulative}
  normalizer: {name: grpo}
  optimizer: {lr: 1.0e-4}
trainer:
  max_steps: 40
  val_check_interval: 10
