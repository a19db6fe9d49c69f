# ALFWorld for two cores. `--data.env.path` names the games' folder.
data:
  env: {name: alfworld, workers: 2}
  groups: 2
  group_size: 4
  validation: {tasks: 8, temperature: 0}
  test: {tasks: 16, temperature: 0}
model:
  policy:
    name: HuggingFaceTB/SmolLM2-135M-Instruct
    lora: {rank: 16, alpha: 32, targets: [q_proj, v_proj, o_proj, down_proj]}
  rollout:
    episodes: 3
    start: same
    stop_on_success: true
    action: {format: choice}
    reflection: {format: plain, max_tokens: 32}
    list_actions: false
  memory: reflections
  objective: {name: differential, gamma_step: 0.95, gamma_episode: 0.6}
  normalizer: gigpo
  optimizer: {lr: 1.0e-4}
trainer:
  max_steps: 20
  val_check_interval: 10
