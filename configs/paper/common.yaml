# What the paper's runs share. It sets no environment.
data:
  groups: 16
  group_size: 8
  validation: {tasks: 128, temperature: 0.7, top_p: 0.8, top_k: 20}
  test: {exact: false, tasks: 128, temperature: 0.7, top_p: 0.8, top_k: 20}
model:
  policy:
    name: Qwen/Qwen3-4B
    lora: null
    chat_options: {enable_thinking: true}
    activation_checkpointing: true
  rollout:
    episodes: 3
    start: same
    stop_on_success: true
    action: {format: tagged, max_tokens: 4096}
    reflection: {format: tagged, max_tokens: "${model.rollout.action.max_tokens}"}
    temperature: 1.0
    max_prompt_tokens: 4096
    invalid_penalty: 0.5
    length_penalty: 2.0
  memory: reflections
  objective: {name: differential, gamma_step: 0.95, gamma_episode: 0.6, discount: turn}
  normalizer: {name: gigpo, anchors: pooled, score_weight: 1, step_weight: 1, divide_by_std: false}
  sampler: {name: vllm, memory_share: 0.6}  # one on each GPU, which sleeps during the update
  loss: {clip: 0.2, dual_clip: 3, entropy: 0.001, kl: 0.1}
  optimizer: {lr: 1.0e-6, weight_decay: 0.01, max_grad_norm: 1, minibatch_turns: 64, micro_batch_tokens: 8192}
trainer:
  max_steps: 150
  strategy: fsdp
  devices: 8
