# The quickstart through vLLM, which samples up to two steps ahead of the update.
extends: kuhn_quickstart
model:
  sampler: {name: vllm}
  rollout: {max_staleness: 2}
  loss:
    uniform_kl: [[0, 1.0], [12, 1.0], [20, 0.3], [28, 0.1]]
  # Smaller steps and more of them: at the quickstart's rate, old replies make the policy swing.
  optimizer:
    lr: [[0, 1.0e-4], [4, 4.0e-4], [34, 4.0e-4], [48, 1.0e-4]]
trainer:
  max_steps: 48
