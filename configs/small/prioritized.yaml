# Kuhn poker in both seats. The paper's pool, with more draws for the opponents against which the agent has most left to gain.
extends: small/kuhn
data:
  env: {seats: [0, 1]}
  population:
    name: prioritized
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
