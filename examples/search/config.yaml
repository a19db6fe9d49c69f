# MR-Search over two tries. The chats teach it to search, to name one of the towns found, and to
# note the result. They ignore the note, which is left to RL: see docs/measurements/examples.md.
extends: small/search
plugins: [task.py]
data:
  env:
    path: data
    corpus: {path: people.txt, results: 1}
    tool_rounds: 1
    rewards: [found]
  groups: 6
  validation: {tasks: null, temperature: 1}
  test: {tasks: null, samples: 1}
model:
  rollout:
    episodes: 2
    action: {max_tokens: 32}
    reflection: {max_tokens: 8}
  warm_start: {demonstrations: chats.jsonl, steps: 20, tasks: 6, lr: 7.0e-4}
  loss: {entropy: 0}
  optimizer: {lr: 2.0e-4}
trainer:
  max_steps: 12
  val_check_interval: 12
