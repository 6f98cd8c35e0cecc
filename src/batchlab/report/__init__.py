"""Tables, pictures and pages for comparisons, runs, audits and samplers. Nothing here imports torch."""

__all__: list[str] = []
