# It reads the 1,000 products from data/webshop.
seeds: [101, 102]
config: {extends: pretrained/webshop}
arms:
  demonstrations: {trainer: {max_steps: 0}}
  MAGE: {}
columns:
  First episode: in_domain.episodes.0.success
  Third episode: in_domain.episodes.-1.success
  Gain over the first: in_domain.gain_over_first
  Gain over no memory: in_domain.gain_over_no_memory.-1
  Gain over swapped: in_domain.gain_over_swapped.-1
  True notes: in_domain.true_note_share
