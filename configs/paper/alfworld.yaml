# The published settings for ALFWorld, with MAGE's split: all six types of task, tested in seen and unseen rooms.
extends: [paper/common, prompts/full]
data:
  env: {name: alfworld, max_turns: 10}
  groups: 8
  panels:
    unseen_rooms: {env: {test_games: valid_unseen}}
model:
  rollout:
    action: {max_tokens: 1024}
    length_penalty: 0
  loss: {kl: 0}
