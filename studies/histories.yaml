seeds: [101, 102, 103]
arms:
  histories alone: {extends: small/histories, trainer: {max_steps: 0}}
  expert alone:
    extends: small/histories
    model: {warm_start: {teacher: {skip: 30}}}
    trainer: {max_steps: 0}
  MAGE after histories: {extends: small/histories}
  MAGE alone: {extends: small/bandit, data: {test: {tasks: 16384}}}
overrides:
  data: {validation: {tasks: 4096}}
  trainer: {val_check_interval: 5}
reach: 1.995  # 80% of the way from the best with no memory, 1.708, to the Bayes-optimal 2.067
columns:
  First episode: in_domain.episodes.0.reward
  Last episode: in_domain.episodes.-1.reward
  Headroom closed: in_domain.headroom_closed
