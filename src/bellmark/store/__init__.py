"""Run folders: JSON and named arrays on disk, written whole or not at all, and never code."""
