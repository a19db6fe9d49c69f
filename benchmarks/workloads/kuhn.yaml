# The quickstart's prompts and replies, in 16 groups of 8.
extends: [kuhn_quickstart, common.yaml]
data:
  env: {name: noisy_kuhn, seats: [0]}
  groups: 16
