# Unseen tests for a run on Kuhn poker: mage test --ckpt_path RUN --config panels/kuhn
data:
  panels:
    cfr:
      exact: true
      population: {name: pool, opponents: [{name: cfr, player: cfr}]}
    unseen_pool:
      exact: true
      population:
        name: pool
        opponents:
          - name: caller
            player: {name: kuhn_table, open: [0, 0, 0], after_pass: [0, 0, 0], after_bet: [1, 1, 1], after_pass_bet: [1, 1, 1]}
          - name: bluffer
            player: {name: kuhn_table, open: [1, 0, 1], after_pass: [1, 0, 1], after_bet: [0, 0, 1], after_pass_bet: [0, 0, 1]}
          - name: honest
            player: {name: kuhn_table, open: [0, 0, 1], after_pass: [0, 0, 1], after_bet: [0, 1, 1], after_pass_bet: [0, 1, 1]}
    counter:
      exact: true
      population: {name: pool, opponents: [{name: counter, player: kuhn_counter}]}
    switch:
      exact: true
      population:
        name: pool
        opponents:
          - name: turns_aggressive
            player:
              name: switch
              first: &conservative {name: kuhn_table, open: [0, 0, 1], after_pass: [0, 0, 1], after_bet: [0, 0, 1], after_pass_bet: [0, 0, 1]}
              then: &aggressive {name: kuhn_table, open: [1, 1, 1], after_pass: [1, 1, 1], after_bet: [0, 1, 1], after_pass_bet: [0, 1, 1]}
          - name: turns_conservative
            player: {name: switch, first: *aggressive, then: *conservative}
    first_seat: {exact: true, env: {seats: [0]}}
    second_seat: {exact: true, env: {seats: [1]}}
    # Five fresh deals have too many outcomes to list.
    five_hands: {episodes: 5, tasks: 1024, temperature: 0}
