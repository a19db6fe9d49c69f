# Kuhn poker with a fresh deal for each hand, so that only reading the opponent pays.
# A small model learns it from scratch, with transcripts as its memory.
extends: games/kuhn
data:
  env: {seats: [0]}
  groups: 96
  group_size: 8
  validation: {tasks: 4096, temperature: 0}
model:
  policy:
    name: scratch
    lora: null
    scratch:
      words: ["Your card: Jack\n", "Your card: Queen\n", "Your card: King\n", "This episode:\n",
              "Episode 1: ", "Episode 2: ", "You: check", "You: bet", "You: fold", "You: call",
              "\nThey bet\n", "\nThey check. ", "\nThey call. ", "\nThey fold. ",
              "You won 1", "You won 2", "You lost 1", "You lost 2",
              " against the Jack", " against the Queen", " against the King", check, bet, fold, call]
  rollout:
    start: fresh
    action: {format: choice}
    list_actions: false
  memory: transcripts
  objective: {name: differential, gamma_step: 1.0, gamma_episode: 0.6}
  normalizer: {name: gigpo, anchors: per_episode, score_weight: 0}
  loss:
    entropy: 0
    uniform_kl: [[0, 0.6], [300, 0.05]]
  optimizer:
    lr: [[0, 3.0e-4], [10, 2.0e-3], [300, 3.0e-4]]
    betas: [0.9, 0.99]
    micro_batch_tokens: 512
run: {checkpoint_every: 50, rollouts_every: 50}
trainer:
  max_steps: 300
  val_check_interval: 50
  precision: 32-true
