# Demonstrations, and then RL over two tries. The chats teach it to name some drink, and to note the
# clue. None shows a second try: RL teaches it to read its note.
extends: small/dataset
plugins: [task.py]
data:
  env: {path: data, rewards: [served]}
  groups: 12
  group_size: 8
  validation: {tasks: null}
  test: {tasks: null, samples: 1}
model:
  rollout:
    episodes: 2
    action: {max_tokens: 4}
    reflection: {max_tokens: 8}
  warm_start: {demonstrations: chats.jsonl, steps: 10, tasks: 8}
  normalizer: mr_search
  loss: {entropy: 0.1, explore: actions}
  optimizer: {lr: 3.0e-4}
trainer:
  max_steps: 20
  val_check_interval: 5
