# Plain RL has twice the episodes, and the best of the rates that were tried for it.
seeds: [101, 102, 103]
config: {extends: small/distill}
arms:
  start: {trainer: {max_steps: 0}}
  distill: {}
  RL from that start:
    data: {group_size: 4}
    model:
      loss: {policy: ppo}
      optimizer: {lr: 1.0e-3}
  plain RL:
    data: {group_size: 4}
    model:
      rollout: {episodes: 1}
      warm_start: {tasks: 24}
      loss: {policy: ppo}
      optimizer: {lr: 1.0e-3}
    trainer: {max_steps: 64}
curve: val_success/episode_1
reach: 0.543  # the start's mean first episode, and 80% of what its note adds
columns:
  First episode: in_domain.episodes.0.success
  With a note: in_domain.episodes.1.success
