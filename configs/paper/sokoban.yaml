# The published settings for Sokoban. Its unseen tests have one box and three.
extends: [paper/common, prompts/full]
data:
  env: {name: sokoban, rows: 6, columns: 6, boxes: 2, max_turns: 7}
  panels:
    one_box: {env: {boxes: 1}}
    three_boxes: {env: {boxes: 3}}
model:
  rollout:
    list_actions: false  # the rules name the moves; their 84 sequences would only fill the prompt
    length_penalty: 1.0
  objective: {gamma_episode: 0.9}
trainer:
  max_steps: 300
