# Each step plays eight episodes. Plain RL has the best of the rates that were tried for it.
seeds: [101, 102, 103]
config: {extends: small/distill}
arms:
  start: {trainer: {max_steps: 0}}
  distill: {}
  plain RL:
    data: {group_size: 4}
    model:
      rollout: {episodes: 1}
      warm_start: {tasks: 24}
      loss: {policy: ppo}
      optimizer: {lr: 1.0e-3}
    trainer: {max_steps: 64}
curve: val_success/episode_1
reach: 0.45
columns:
  First episode: in_domain.episodes.0.success
  With a note: in_domain.episodes.1.success
