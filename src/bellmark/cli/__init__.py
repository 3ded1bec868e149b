"""The `bellmark` command: arguments in, text out."""
