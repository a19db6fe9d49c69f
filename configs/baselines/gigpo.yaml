# GiGPO: GRPO's episodes, with each turn also compared with the others in the same state.
extends: baselines/grpo
model:
  normalizer: {name: gigpo, anchors: pooled, score_weight: 1, step_weight: 1, divide_by_std: false}
