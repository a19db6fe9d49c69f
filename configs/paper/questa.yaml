# QuestA's released settings. docs/reference/math.md says which files go under data/.
extends: paper/common
data:
  env: {name: math, path: data/questa, held_out: 0.01, hide_answer: false, lenient: true, reward_scale: 5}
  # The released settings fix neither the run's length nor the step of the switch. Both are our
  # choice: the hints shrink at half of the run.
  curriculum: {name: questa, hints: [[0, 0.5], [1000, 0.25]], samples: 8, max_success: 0.125, keep: [0.05, 0.95], max_redraws: 4}
  groups: 128
  group_size: 16
  validation: {tasks: 128, temperature: 0.7, top_p: 0.95, top_k: 0}
  test: {tasks: 128, samples: 16, temperature: 0.7, top_p: 0.95, top_k: 0}
  panels:
    aime24: {env: {path: data/aime24, test_only: true}, tasks: null, samples: 16, temperature: 0.7, top_p: 0.95, top_k: 0}
    aime25: {env: {path: data/aime25, test_only: true}, tasks: null, samples: 16, temperature: 0.7, top_p: 0.95, top_k: 0}
    hmmt25: {env: {path: data/hmmt25, test_only: true}, tasks: null, samples: 16, temperature: 0.7, top_p: 0.95, top_k: 0}
model:
  policy: {name: nvidia/OpenMath-Nemotron-1.5B}
  rollout:
    episodes: 1
    action: {format: bare, max_tokens: 24000}  # the published tests allow 30720
    invalid_penalty: 0
    length_penalty: 0
  memory: none
  objective: {name: single_episode}
  normalizer: {name: grpo}
  loss: {clip: 0.2, dual_clip: null, entropy: 0, kl: 0}
  optimizer: {lr: 2.0e-5, betas: [0.9, 0.95], eps: 1.0e-5, weight_decay: 0.05, minibatch_turns: null, micro_batch_tokens: 32768}
trainer:
  max_steps: 2000
