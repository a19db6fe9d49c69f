# The quickstart's task for a small model from scratch: it learns to adapt in seconds.
extends: games/kuhn
data:
  env: {seats: [0]}
  groups: 16
  group_size: 8
  validation: {tasks: 512, temperature: 0}
model:
  policy:
    name: scratch
    lora: null
    scratch:
      # A token for each phrase: byte by byte, two layers are slow to find a card among the rules.
      words: ["Kuhn poker. Each player antes a chip and gets a Jack, Queen or King. You check or bet one chip; facing a bet, you fold or call. The higher card wins.\n\n",
              "Note 1: ", "Note 2: ", "Episode 1: ", "\nEpisode 2: ", "\nEpisode 3: ", "This episode:\n",
              "Note 1: won\n", "Note 1: lost\n", "Note 2: won\n", "Note 2: lost\n", won, lost,
              "Your card: Jack", "Your card: Queen", "Your card: King",
              "\nYou: check", "\nYou: bet", "\nYou: fold", "\nYou: call", check, bet, fold, call,
              "They bet", "They check", "They call", "They fold", ". ",
              "You won 1", "You won 2", "You lost 1", "You lost 2",
              " against the Jack", " against the Queen", " against the King"]
  rollout:
    action: {format: choice}
    reflection: {format: choice}
    list_actions: false
  memory: reflections
  objective: differential
  normalizer: local
  warm_start: {steps: 30, tasks: 8, lr: 1.0e-3}
  loss:
    entropy: 0
    uniform_kl: [[20, 1.0], [50, 0.1]]
    explore: actions
  optimizer: {lr: 1.0e-3, betas: [0.9, 0.99], eps: 1.0e-6}
run: {checkpoint_every: 50, rollouts_every: 50}
trainer:
  max_steps: 60
  val_check_interval: 10
  precision: 32-true
