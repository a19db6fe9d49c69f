# Reading the opponent over fresh deals, with one-word reflections as the only memory.
seeds: [101]
arms:
  scratch:
    extends: small/kuhn
    data: {groups: 64}
    model:
      rollout: {misreport_penalty: 10}
      loss: {uniform_kl: [[0, 0.5], [100, 0.15], [150, 0.03]]}
    trainer: {max_steps: 150}
  pretrained:
    extends: kuhn_quickstart
overrides:
  data: {validation: {tasks: 512}}
  model: {rollout: {start: fresh}}
  trainer: {val_check_interval: 32}
columns:
  First hand: in_domain.episodes.0.reward
  Third hand: in_domain.episodes.-1.reward
  Blanked: in_domain.no_memory.-1.reward
  Swapped: in_domain.swapped.-1.reward
  Headroom closed: in_domain.headroom_closed
