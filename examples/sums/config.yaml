# A data set with two rewards: be right, and be brief.
extends: small/dataset
plugins: [task.py]
data:
  env: {path: data, rewards: [correct, brief], reward_weights: [1, 0.5]}
  validation: {tasks: null}
  test: {tasks: null, samples: 4}
model:
  rollout:
    action: {max_tokens: 16}
  loss: {policy: dapo, entropy: 0}
  optimizer: {lr: 2.0e-4, weight_decay: 0}
trainer:
  max_steps: 16
  val_check_interval: 8
