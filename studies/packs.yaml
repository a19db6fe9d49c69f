seeds: [104, 105, 106]
config: {extends: small/packs}
arms:
  packs: {}
  told: {data: {env: {told: true}, panels: null}}
  warm start alone: {trainer: {max_steps: 0}}
columns:
  First: in_domain.episodes.0.success
  Fourth: in_domain.episodes.-1.success
  No note: in_domain.no_memory.-1.success
  Another pack's note: in_domain.swapped.-1.success
  Eighth: eight.episodes.-1.success
  True notes: in_domain.true_note_share
