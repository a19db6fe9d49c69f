# Tic-Tac-Toe against the paper's pool of 16 slots.
data:
  env: {name: tictactoe}
  population:
    name: pool
    opponents:
      - {name: mcts_100, weight: 8, player: {name: mcts, simulations: 100, uct: 1.4, rollouts: 1, solve: true}}
      - {name: random, weight: 2, player: {name: random}}
      - {name: centre_corners, player: {name: cell_order, order: [4, 0, 2, 6, 8, 1, 3, 5, 7]}}
      - {name: corners_centre, player: {name: cell_order, order: [0, 2, 6, 8, 4, 1, 3, 5, 7]}}
      - {name: edges_centre, player: {name: cell_order, order: [1, 3, 5, 7, 4, 0, 2, 6, 8]}}
      - {name: main_diagonal, player: {name: cell_order, order: [0, 4, 8, 2, 6, 1, 3, 5, 7]}}
      - {name: antidiagonal, player: {name: cell_order, order: [2, 4, 6, 0, 8, 1, 3, 5, 7]}}
      - {name: corners_reversed, player: {name: cell_order, order: [8, 6, 2, 0, 4, 7, 5, 3, 1]}}
  test: {exact: false}  # a search cannot be listed outcome by outcome
