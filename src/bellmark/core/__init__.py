"""Plain data that every layer shares: models, policies, errors."""
