seeds: [101, 102, 103]
config: {extends: small/sokoban}
arms:
  trained: {}
  untrained:
    model: {optimizer: {lr: 0}}
    trainer: {max_steps: 1}
curve: val_success/episode_1
columns:
  Success: in_domain.episodes.0.success
  Reward: in_domain.episodes.0.reward
