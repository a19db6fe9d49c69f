# Algorithm Distillation: a supervised start on a tabular learner's episodes, and then MAGE.
# With trainer.max_steps 0 there is no RL.
extends: small/bandit
data:
  groups: 24
  test: {tasks: 16384}
model:
  warm_start:
    teacher: {name: histories, states: one, gamma: 0, epsilon: 0, prior: 0.65}
    steps: 300
    tasks: 32
    lr: 3.0e-3
  # The bandit's own rate and bonus would first undo what was taught.
  loss: {uniform_kl: 0.01}
  optimizer: {lr: 1.0e-4}
trainer:
  max_steps: 20
  val_check_interval: 10
