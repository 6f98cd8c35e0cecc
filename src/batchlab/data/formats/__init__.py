"""Readers of users' lists, tables, archives and containers."""
