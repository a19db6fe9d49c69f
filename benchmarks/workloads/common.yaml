# What the workloads share. The peer reads its model, adapters and precision from our run.
plugins: [plugins.py]
model:
  policy:
    name: HuggingFaceTB/SmolLM2-135M-Instruct
    lora: {rank: 16, alpha: 32, targets: [q_proj, v_proj, o_proj, down_proj]}
  sampler: unstopped
  loss: {kl: 0}
  warm_start: {steps: 0}
run: {rollouts_every: 0}
trainer:
  limit_val_batches: 0
  enable_checkpointing: false
  enable_progress_bar: false
