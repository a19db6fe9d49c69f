# A tool user. The chats show how to call the tool on bare sums; RL takes that to word problems.
extends: small/dataset
plugins: [task.py]
data:
  env: {path: data, tools: [multiply], tool_rounds: 1, rewards: [correct, called]}
  validation: {tasks: null}
  test: {tasks: null, samples: 1}
model:
  rollout:
    action: {max_tokens: 40}
  warm_start: {demonstrations: chats.jsonl, steps: 12, tasks: 4}
  loss: {entropy: 0}
  optimizer: {lr: 2.0e-4}
trainer:
  max_steps: 12
  val_check_interval: 12
