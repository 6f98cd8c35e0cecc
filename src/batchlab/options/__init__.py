"""Checks of a config's options against the signature of a class or function, and the messages about them."""
