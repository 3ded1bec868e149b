"""Pacman: a game with far too many states for a table, which a few features learn to win."""
