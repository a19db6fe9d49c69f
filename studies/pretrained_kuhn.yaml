seeds: [101, 102, 103]
arms:
  kuhn: {extends: pretrained/kuhn}
columns:
  First hand: in_domain.episodes.0.reward
  Third hand: in_domain.episodes.-1.reward
  No memory: in_domain.no_memory.-1.reward
  Swapped: in_domain.swapped.-1.reward
  Headroom closed: in_domain.headroom_closed
  True notes: in_domain.true_note_share
