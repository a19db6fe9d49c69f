# ORBIT: one growing chat up to a cap on turns, scored by its wins. Stack it on a task's config.
data:
  group_size: 8
model:
  rollout: {episodes: 3, total_turns: auto, stop_on_success: false}
  memory: chat
  objective: success_count
  normalizer: {name: grpo, divide_by_std: true}
  warm_start: {steps: 0}
