# Hinted training against plain training, tested on unseen mazes with no hint.
seeds: [101, 102, 103]
config: {extends: small/questa}
arms:
  questa: {}
  plain:  # as many groups as QuestA can play in a step, with all its redraws
    data: {curriculum: uniform, groups: 12}
curve: val_success/episode_1
columns:
  Success: in_domain.episodes.0.success
