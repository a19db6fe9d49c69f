# The published settings for WebShop, on its 1,000 products. Unlike there, no product has goals in two splits.
extends: [paper/common, prompts/full]
data:
  env: {name: webshop, path: data/webshop/items_shuffle_1000.json, goals: synthetic, max_turns: 12}
  groups: 8
  panels:
    human_goals: {env: {goals: human}}
model:
  rollout:
    action: {max_tokens: 1024}
    max_prompt_tokens: 8192
    length_penalty: 0
  loss: {kl: 0}
