# MR-Search: three tries at each of your questions, with `search` over your documents.
extends: small/dataset
data:
  env: {tools: [search], corpus: {path: data/corpus}, tool_rounds: 2}
  group_size: 5
model:
  rollout:
    episodes: 3
    action: {max_tokens: 48}
  normalizer: {name: mr_search, gamma: 1}
