"""Decoding and checking each item once, for all workers and runs."""
