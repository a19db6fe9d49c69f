# Each example as it starts, after its demonstrations if it has any, and after RL.
seeds: [101]
arms:
  sums_untrained: {extends: ../examples/sums/config.yaml, trainer: {max_steps: 0}}
  sums: {extends: ../examples/sums/config.yaml}
  calculator_untrained:
    extends: ../examples/calculator/config.yaml
    model: {warm_start: {steps: 0}}
    trainer: {max_steps: 0}
  calculator_chats: {extends: ../examples/calculator/config.yaml, trainer: {max_steps: 0}}
  calculator: {extends: ../examples/calculator/config.yaml}
  waiter_untrained:
    extends: ../examples/waiter/config.yaml
    model: {warm_start: {steps: 0}}
    trainer: {max_steps: 0}
  waiter_chats: {extends: ../examples/waiter/config.yaml, trainer: {max_steps: 0}}
  waiter: {extends: ../examples/waiter/config.yaml}
  search_chats: {extends: ../examples/search/config.yaml, trainer: {max_steps: 0}}
  search: {extends: ../examples/search/config.yaml}
columns:
  First try: in_domain.episodes.0.reward
  Last try: in_domain.episodes.-1.reward
  Success: in_domain.episodes.-1.success
