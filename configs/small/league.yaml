# Kuhn poker in both seats. The paper's pool, joined by frozen snapshots of the agent.
extends: small/kuhn
data:
  env: {seats: [0, 1]}
  population:
    name: league
    every: 15
    games: 16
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
