"""Bernoulli bandits, with their exact values."""
