# Reflexion: ReAct, with a reflection after each episode.
extends: baselines/react
model:
  memory: reflections
  rollout:
    reflection: {format: tagged}
