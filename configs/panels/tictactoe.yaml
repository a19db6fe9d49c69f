# Unseen tests for a run on Tic-Tac-Toe: mage test --ckpt_path RUN --config panels/tictactoe
data:
  panels:
    mcts_1000:
      population: {name: pool, opponents: [{name: mcts_1000, player: {name: mcts, simulations: 1000}}]}
    unseen_pool:
      population:
        name: pool
        opponents:
          - {name: by_rows, player: {name: cell_order, order: [0, 1, 2, 3, 4, 5, 6, 7, 8]}}
          - {name: by_columns, player: {name: cell_order, order: [8, 5, 2, 7, 4, 1, 6, 3, 0]}}
          - {name: centre_edges, player: {name: cell_order, order: [4, 7, 1, 5, 3, 8, 6, 2, 0]}}
          - {name: careless_minimax, player: {name: minimax, noise: 0.3}}
    switch:
      population:
        name: pool
        opponents:
          - name: turns_to_edges
            player:
              name: switch
              first: &corners {name: cell_order, order: [0, 2, 6, 8, 4, 1, 3, 5, 7]}
              then: &edges {name: cell_order, order: [1, 3, 5, 7, 4, 0, 2, 6, 8]}
          - name: turns_to_corners
            player: {name: switch, first: *edges, then: *corners}
    first_seat: {env: {seats: [0]}}
    second_seat: {env: {seats: [1]}}
    five_games: {episodes: 5}
