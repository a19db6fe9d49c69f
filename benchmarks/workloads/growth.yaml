# Small enough that ten times any of its sizes takes seconds. Free notes keep prompts apart.
extends: [games/kuhn, common.yaml]
data:
  env: {name: wordy_kuhn}
  groups: 2
  group_size: 4
model:
  policy: {name: scratch, scratch: {layers: 2, width: 128}}
  rollout:
    episodes: 3
    action: {format: choice}
    reflection: {format: bare, max_tokens: 8}
