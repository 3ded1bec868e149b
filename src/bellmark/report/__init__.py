"""Results made visible: figures, a page and an animation."""
