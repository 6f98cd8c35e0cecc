"""Composing and checking the config, and resolving what it leaves to the data or to another run."""
