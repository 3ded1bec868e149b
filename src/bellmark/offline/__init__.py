"""Estimates from a log of past decisions."""
