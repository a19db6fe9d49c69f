# ORBIT's Mastermind, with transcripts as memory.
data:
  env: {name: mastermind}
  groups: 32
  group_size: 8
  validation: {tasks: 1024, temperature: 0}
  test: {tasks: 1024, temperature: 0}
model:
  policy:
    name: scratch
    lora: null
    scratch:
      words: ["Mastermind. A hidden code has 3 different digits from 1 to 6. Guess it; a guess may repeat digits, as in 1 1 1. Black counts the digits in their place, and white those that belong elsewhere. An unreadable guess loses. You have 3 turns.\n\n",
              "Episode 1: ", "\nEpisode 2: ", "\nThis episode:\n", "This episode:\n", "Guess.",
              "\nYou: 1", "\nYou: 2", "\nYou: 3", "\nYou: 4", "\nYou: 5", "\nYou: 6",
              "\n1", "\n2", "\n3", "\n4", "\n5", "\n6", " 1", " 2", " 3", " 4", " 5", " 6",
              ": 0 black, 0 white", ": 0 black, 1 white", ": 0 black, 2 white", ": 0 black, 3 white",
              ": 1 black, 0 white", ": 1 black, 1 white", ": 1 black, 2 white", ": 2 black, 0 white",
              ": 3 black, 0 white",
              "\nYou won.", "\nYou ran out of turns."]
  rollout:
    episodes: 3
    action: {format: choice}
    list_actions: false
  memory: transcripts
  objective: {name: differential, gamma_step: 0.95, gamma_episode: 0.8}
  normalizer: {name: gigpo, anchors: per_episode, score_weight: 0}
  loss:
    entropy: 0
    uniform_kl: [[0, 0.1], [200, 0.01]]
  optimizer:
    lr: [[0, 3.0e-4], [10, 2.0e-3], [200, 3.0e-4]]
    betas: [0.9, 0.99]
    micro_batch_tokens: 512
run: {checkpoint_every: 50, rollouts_every: 50}
trainer:
  max_steps: 200
  val_check_interval: 50
  precision: 32-true
