# Self-play, against the same training with fixed opponents.
seeds: [101, 102, 103]
arms:
  kuhn: {extends: small/self_play}
  kuhn against the pool:
    extends: [small/self_play, games/kuhn]
  tictactoe: {extends: small/self_play_tictactoe}
  tictactoe against random:
    extends: small/self_play_tictactoe
    data:
      curriculum:  # a stage that never ends changes the opponents of training alone
        name: difficulty
        stages: [{population: {share: 0, others: {name: pool, opponents: [{name: random, player: random}]}}}]
columns:
  Sampled exploitability: in_domain.sampled_exploitability
  Lost to minimax: in_domain.episodes.0.metrics.lost
  Lost to MCTS-1000: mcts_1000.episodes.0.metrics.lost
