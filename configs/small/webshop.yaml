# WebShop for two cores. `--data.env.path` names the catalogue's folder.
data:
  env: {name: webshop, suggest_search: true, page_style: compact, max_turns: 6}
  groups: 1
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
    max_prompt_tokens: 2048
  memory: reflections
  objective: {name: differential, gamma_step: 0.95, gamma_episode: 0.6}
  normalizer: gigpo
  optimizer: {lr: 1.0e-4, micro_batch_tokens: 1536}  # most episodes fit in one pass
trainer:
  max_steps: 20
  val_check_interval: 10
