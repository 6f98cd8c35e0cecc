"""The options of a class or a function: which it takes, their types, and how messages name them."""
