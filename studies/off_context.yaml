# Hints that are read, tested on unseen lakes with none. Each arm plays the same number of episodes.
seeds: [101, 102, 103]
config: {extends: small/off_context}
arms:
  off_context: {}
  questa: {model: {loss: {policy: ppo}}}
  plain: {data: {curriculum: uniform}, model: {loss: {policy: ppo}}}
curve: val_success/episode_1
columns:
  Success: in_domain.episodes.0.success
