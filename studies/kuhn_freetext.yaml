seeds: [104, 105, 106]
arms:
  kuhn_freetext: {extends: kuhn_freetext}
columns:
  First hand: in_domain.episodes.0.reward
  Third hand: in_domain.episodes.-1.reward
  No memory: in_domain.no_memory.-1.reward
  Swapped: in_domain.swapped.-1.reward
  Headroom closed: in_domain.headroom_closed
  Adapted: in_domain.adapted
