"""Tables and pictures. Nothing here imports torch."""

__all__: list[str] = []
