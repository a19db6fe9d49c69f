# SmolLM2-135M against an OpenEnv server that you have started.
data:
  env: {name: openenv, url: "http://localhost:8000", max_turns: 6}
  groups: 2
  group_size: 4
  validation: {tasks: 8, temperature: 0}
  test: {tasks: 32}
model:
  rollout:
    action: {format: plain, max_tokens: 16}
    reflection: {format: plain, max_tokens: 32}
  optimizer: {lr: 1.0e-4}
trainer:
  max_steps: 20
  val_check_interval: 10
