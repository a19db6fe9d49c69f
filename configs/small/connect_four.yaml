# Connect Four through the OpenSpiel adapter. Its opponent can play any other game too.
data:
  env: {name: openspiel, game: connect_four}
  population:
    name: pool
    opponents:
      - {name: random, player: {name: random}}
  groups: 4
  group_size: 8
  validation: {tasks: 64, temperature: 0}
  test: {exact: false, tasks: 256, temperature: 0}
model:
  policy:
    name: scratch
    lora: null
    scratch: {vocabulary: 600}
  rollout:
    episodes: 2  # transcripts of boards are long
    action: {format: choice}
    list_actions: false
  memory: transcripts
  objective: {name: differential, gamma_step: 1.0, gamma_episode: 0.8}
  normalizer: {name: gigpo, anchors: per_episode, score_weight: 0}
  loss:
    entropy: 0
    uniform_kl: [[0, 0.1], [200, 0.01]]
  optimizer:
    lr: [[0, 3.0e-4], [10, 2.0e-3], [200, 3.0e-4]]
    betas: [0.9, 0.99]
run: {checkpoint_every: 50, rollouts_every: 50}
trainer:
  max_steps: 200
  val_check_interval: 50
  precision: 32-true
