# The published settings for Tic-Tac-Toe.
extends: [games/tictactoe, paper/common, prompts/full]
model:
  rollout:
    action: {max_tokens: 3072}
