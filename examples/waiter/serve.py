"""The trained agent in a program: python serve.py RUN"""

import sys

import mage_pl

agent = mage_pl.Agent.load(sys.argv[1])
order = "Serve tea, coffee, juice or milk to Noor at table 4."
print("First try:", agent.act(order))
print("Its note:", agent.reflect("Your reward is 0.\nIt is made from beans."))
print("Second try:", agent.act(order))
