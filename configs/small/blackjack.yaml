# ORBIT's Blackjack, with transcripts as memory.
data:
  env: {name: blackjack}
  groups: 16
  group_size: 8
  validation: {tasks: 1024, temperature: 0}
  test: {tasks: 1024, temperature: 0}
model:
  policy:
    name: scratch
    lora: null
    scratch:
      words: ["Blackjack. Faces count 10, and aces 1 or 11. The dealer's two cards make at least 17, and the dealer never draws. The other cards lie face down, numbered 0 to 47. Say 'hit' and a number to take that card, 'hit' to take the first that is left, or 'stand'. Win by standing above the dealer and at 21 or less. You have 4 turns.\n\n",
              "Episode 1: ", "\nEpisode 2: ", "\nThis episode:\n", "This episode:\n",
              "The dealer shows", ". You hold", "You hold", ". The dealer has", "\nCard", " is",
              "\nYou: ", "stand", "hit", ". You won.", ". You lost.", ". You ran out of turns",
              " A", " J", " Q", " K", " 0", " 1", " 2", " 3", " 4", " 5", " 6", " 7", " 8", " 9",
              " 10", " 11", " 12", " 13", " 14", " 15", " 16", " 17", " 18", " 19", " 20", " 21",
              " 22", " 23", " 24", " 25", " 26", " 27", " 28", " 29", " 30", " 31", " 32", " 33",
              " 34", " 35", " 36", " 37", " 38", " 39", " 40", " 41", " 42", " 43", " 44", " 45",
              " 46", " 47",
              " (4)", " (5)", " (6)", " (7)", " (8)", " (9)", " (10)", " (11)", " (12)", " (13)",
              " (14)", " (15)", " (16)", " (17)", " (18)", " (19)", " (20)", " (21)", " (22)",
              " (23)", " (24)", " (25)", " (26)", " (27)", " (28)", " (29)", " (30)", " (31)"]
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
