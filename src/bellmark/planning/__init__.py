"""Optimal values and exact evaluation for a known model."""
