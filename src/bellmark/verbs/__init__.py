"""The public functions. Each chooses a method, runs it and returns a result."""
