# The published settings for Kuhn poker.
extends: [games/kuhn, paper/common, prompts/full]
model:
  rollout: {invalid_penalty: 2.0}
