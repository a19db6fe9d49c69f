seeds: [101, 102, 103]
arms:
  bandit: {extends: small/bandit}
columns:
  First episode: in_domain.episodes.0.reward
  Last episode: in_domain.episodes.-1.reward
  Gain over the first: in_domain.gain_over_first
  Gain over no memory: in_domain.gain_over_no_memory.-1
  Gain over swapped: in_domain.gain_over_swapped.-1
  Adapted: in_domain.adapted
