# Reading the opponent over fresh deals: with free notes as the only memory, and with a pretrained model.
seeds: [101]
arms:
  notes:
    extends: small/kuhn
    data: {groups: 96}
    model:
      rollout: {reflection: {format: bare, max_tokens: 8}, misreport_penalty: 5}
      warm_start: {steps: 150}
      loss: {uniform_kl: [[0, 0.5], [80, 0.15], [120, 0.03]]}
      optimizer: {lr: [[0, 3.0e-4], [10, 2.0e-3], [120, 3.0e-4]]}
    trainer: {max_steps: 120, val_check_interval: 20}
  pretrained:
    extends: kuhn_quickstart
    data: {groups: 24}
    model:
      memory: transcripts
      warm_start: {steps: 0}
      loss: {uniform_kl: [[0, 0.5], [24, 0.2], [40, 0.05]]}
      optimizer: {lr: [[0, 2.0e-4], [4, 1.0e-3], [28, 1.0e-3], [40, 2.0e-4]]}
    trainer: {max_steps: 40, val_check_interval: 20}
overrides:
  data: {validation: {exact: true}}
  model:
    rollout: {start: fresh}
    normalizer: {name: lookahead, group_by: [opponent]}
columns:
  First hand: in_domain.episodes.0.reward
  Third hand: in_domain.episodes.-1.reward
  No memory: in_domain.no_memory.-1.reward
  Swapped: in_domain.swapped.-1.reward
  Headroom closed: in_domain.headroom_closed
  Adapted: in_domain.adapted
