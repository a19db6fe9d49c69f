# Algorithm Distillation: a supervised start on a tabular learner's episodes, and then MAGE.
# With trainer.max_steps 0 there is no RL.
extends: small/bandit
data:
  test: {tasks: 16384}
model:
  warm_start:
    teacher: {name: histories, states: one, gamma: 0, epsilon: 0, prior: 0.65}
    steps: 300
    tasks: 32
    lr: 3.0e-3
