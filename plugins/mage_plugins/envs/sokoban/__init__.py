"""Sokoban: the game, its levels and a solver."""
