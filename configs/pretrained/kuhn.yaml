# SmolLM2-135M reads its opponent over fresh deals. Notes that it writes freely are its only memory.
extends: games/kuhn
data:
  env: {seats: [0], note_of: opponent}
  groups: 256  # short notes make prompts repeat, so more groups cost little
  group_size: 8
  validation: {tasks: 4096, temperature: 0}
model:
  policy:
    name: HuggingFaceTB/SmolLM2-135M-Instruct
    lora: {rank: 16, alpha: 32, targets: [q_proj, v_proj, o_proj, down_proj]}
    # The model's own template would add five tokens to every distinct prompt.
    chat_options: {chat_template: "{% for m in messages %}{{ m.content + '\\n' }}{% endfor %}"}
  rollout:
    start: fresh
    action: {format: choice}
    reflection: {format: bare, max_tokens: 4}
    list_actions: false
    misreport_penalty: 10
    # A step costs as much as its distinct prompts have tokens.
    prompts:
      memory: "Their earlier hands:"
      memo: "{% if kind == 'act' %}{{ text }}{% endif %}"
      heading: ""
      move: "{{ action }}"
      observation: "{{ default | replace('Your card: ', 'Hold ') }}"
  memory: reflections
  objective: {name: differential, gamma_step: 1.0, gamma_episode: 0.8}
  normalizer: {name: lookahead, group_by: [opponent]}
  warm_start: {steps: 16, tasks: 6, lr: 1.5e-3}  # teaches notes, and no move
  loss:
    entropy: 0
    uniform_kl: [[0, 0.7], [10, 0.5], [30, 0.1], [44, 0.05]]
    explore: actions
  optimizer:
    lr: [[0, 2.0e-4], [4, 1.0e-3], [28, 1.0e-3], [48, 1.0e-4]]
    betas: [0.8, 0.95]
    reuse_gb: 2
run: {checkpoint_every: 8}
trainer:
  max_steps: 48
  val_check_interval: 8
