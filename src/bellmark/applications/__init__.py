"""Adapters for the simulators of other packages, each of which is an optional extra."""
