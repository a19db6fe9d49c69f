# Demonstrations, and then RL over two tries. The chats teach it to name a drink, and to note the
# clue. They follow each note with each drink alike: RL teaches it to read the note.
extends: small/dataset
plugins: [task.py]
data:
  env: {path: data, rewards: [served]}
  groups: 24  # with 8, some seeds settle on one drink for every guest
  validation: {tasks: null, temperature: 1}
  test: {tasks: null, samples: 1}
model:
  rollout:
    episodes: 2
    action: {max_tokens: 4}
    reflection: {max_tokens: 8}
  warm_start: {demonstrations: chats.jsonl, steps: 16, tasks: 12, lr: 5.0e-4}
  objective: final_episode
  loss: {entropy: 0}
  optimizer: {lr: 1.5e-4}
trainer:
  max_steps: 32
  val_check_interval: 8
