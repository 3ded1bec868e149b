"""Lessons that run the library on small worlds, and show why each method exists."""
