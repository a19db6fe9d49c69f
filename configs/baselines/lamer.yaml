# LaMer: MAGE's reflections and estimator, with each episode scored by its own reward.
extends: baselines/mage
model:
  objective: {name: cumulative, gamma_step: 0.95, gamma_episode: 0.6, pay_each_step: true}
