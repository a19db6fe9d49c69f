# The engine at laptop size: all weights are trained, and a vLLM that we start writes the replies.
# It needs `make vllm`, or on a GPU the `vllm` extra.
data:
  env: {name: bandit, arms: 2, pulls: 1}
  groups: 4
  group_size: 4
  validation: {tasks: 32, temperature: 0}
  test: {tasks: 64}
model:
  policy: {name: HuggingFaceTB/SmolLM2-135M-Instruct, lora: null}
  rollout:
    episodes: 2
    action: {format: plain, max_tokens: 4}
    reflection: {format: bare, max_tokens: 16}
  memory: reflections
  sampler: {name: vllm}
  # It teaches the form of a reply, of which the model would else get almost none right.
  warm_start: {demonstrations: expert, steps: 3, tasks: 2, lr: 1.0e-4}
  optimizer: {lr: 1.0e-5}
trainer:
  max_steps: 20
  val_check_interval: 10
  precision: 32-true
