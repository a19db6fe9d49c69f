# SmolLM2-135M on the problems under data/math, one try each. For a second try after a
# reflection, set model.rollout.episodes to 2.
data:
  env: {name: math, path: data/math}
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
    stop_on_success: true
    action: {format: bare, max_tokens: 192}  # a box, or "the answer is", marks the answer
    reflection: {format: plain, max_tokens: 48}
    invalid_penalty: 0.1
  memory: reflections
  objective: {name: cumulative}
  normalizer: {name: grpo}
  optimizer: {lr: 1.0e-4}
trainer:
  max_steps: 40
  val_check_interval: 10
