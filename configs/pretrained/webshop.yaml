# SmolLM2-135M shops among real products, and writes its own searches and notes.
# `--data.env.path` names the catalogue's folder.
data:
  env: {name: webshop, page_style: compact, max_turns: 6, goals_each: 16}
  groups: 2
  group_size: 4
  validation: {tasks: 16, temperature: 0}
  test: {tasks: 49, temperature: 0}  # one goal of each test product
model:
  policy:
    name: HuggingFaceTB/SmolLM2-135M-Instruct
    lora: {rank: 16, alpha: 32, targets: [q_proj, k_proj, v_proj, o_proj, down_proj]}
    # With no markup, a move's tokens as a reply are also those of the next prompt.
    chat_options: {chat_template: "{% for m in messages %}{{ m.content + '\\n' }}{% endfor %}"}
  rollout:
    episodes: 3
    start: same
    action: {format: bare, max_tokens: 64}
    reflection: {format: bare, max_tokens: 16}
    list_actions: false
    max_prompt_tokens: 2048
    prompts:
      heading: ""
      move: "{{ action }}"
      reflect: "You {{ 'won' if won else 'lost' }}. Note:"
  memory: one_note
  objective: {name: differential, gamma_step: 0.95, gamma_episode: 0.6}
  normalizer: gigpo
  # Teaches to search, select options and write notes, and to try the next result after a loss.
  warm_start:
    teacher: shopper
    steps: 112
    tasks: 2
    lr: [[0, 7.0e-4], [4, 1.5e-3], [56, 1.5e-3], [112, 1.0e-4]]
  loss: {entropy: 0}
  optimizer:
    lr: [[0, 3.0e-5], [4, 1.0e-4], [24, 3.0e-5]]
    betas: [0.9, 0.99]
    micro_batch_tokens: 1536
run: {checkpoint_every: 4, rollouts_every: 4}
trainer:
  max_steps: 24
  val_check_interval: 24
