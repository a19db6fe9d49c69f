# Kuhn poker against the paper's pool. A table gives the chance to bet or call with Jack, Queen, King.
data:
  env: {name: kuhn}
  population:
    name: pool
    opponents:
      - name: conservative
        weight: 0.3
        player: {name: kuhn_table, open: [0, 0, 1], after_pass: [0, 0, 1], after_bet: [0, 0, 1], after_pass_bet: [0, 0, 1]}
      - name: aggressive
        weight: 0.3
        player: {name: kuhn_table, open: [1, 1, 1], after_pass: [1, 1, 1], after_bet: [0, 1, 1], after_pass_bet: [0, 1, 1]}
      - name: intermediate
        weight: 0.4
        player: {name: kuhn_table, open: [0, 1, 1], after_pass: [0, 1, 1], after_bet: [0, 0, 1], after_pass_bet: [0, 0, 1]}
  test: {exact: true}
