# TextArena's Guess The Number. The number stays the same through a meta-episode.
data:
  env:
    name: textarena
    id: GuessTheNumber-v0
    actions: ["[1]", "[2]", "[3]", "[4]", "[5]", "[6]", "[7]", "[8]", "[9]", "[10]",
              "[11]", "[12]", "[13]", "[14]", "[15]", "[16]", "[17]", "[18]", "[19]", "[20]"]
  groups: 8
  group_size: 8
  validation: {tasks: 128, temperature: 0}
  test: {exact: false, tasks: 512, temperature: 0}
model:
  policy:
    name: scratch
    lora: null
    scratch: {vocabulary: 600}
  rollout:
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
