# SmolLM2-135M on sums that reasoning-gym generates. data.env.options sets how hard they are.
data:
  env:
    name: reasoning_gym
    dataset: chain_sum
  groups: 8
  group_size: 8
  validation: {tasks: 128, temperature: 0}
  test: {tasks: null, samples: 4}
model:
  policy:
    name: HuggingFaceTB/SmolLM2-135M-Instruct
    lora: {rank: 16, alpha: 32}
  rollout:
    episodes: 1
    stop_on_success: true
    action: {format: plain, max_tokens: 16}
    reflection: {format: plain, max_tokens: 48}
    invalid_penalty: 0.1
  memory: reflections
  objective: {name: cumulative}
  normalizer: {name: grpo}
  optimizer: {lr: 1.0e-4}
trainer:
  max_steps: 60
  val_check_interval: 20
