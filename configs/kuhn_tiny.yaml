# A tiny random model on Kuhn poker: no download, and a step in under a second. For trying things.
extends: games/kuhn
data:
  groups: 8
  group_size: 8
model:
  policy:
    name: scratch
    lora: null
    scratch:
      words: ["Your card: ", "You: ", "They ", "This episode:", "Note ", " against the ",
              Jack, Queen, King, check, bet, fold, call, won, lost]
  rollout:
    action: {format: choice}
    reflection: {format: choice}
    list_actions: false
    invalid_penalty: 0
  memory: reflections
  objective: {name: differential, gamma_step: 0.95, gamma_episode: 0.6, discount: turn}
  normalizer: {name: gigpo, anchors: pooled, score_weight: 1, step_weight: 1, divide_by_std: false}
  loss: {entropy: 0.1}
  # With a smaller eps, Adam turns the rounding noise of a zero gradient into whole steps.
  optimizer: {lr: 1.0e-3, eps: 1.0e-6}
run:
  checkpoint_every: 1
  rollouts_every: 1
  keep_rollouts: null
trainer:
  max_steps: 20
  precision: 32-true
