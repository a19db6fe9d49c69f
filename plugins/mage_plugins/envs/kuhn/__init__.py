"""Kuhn poker, with its exact values."""
