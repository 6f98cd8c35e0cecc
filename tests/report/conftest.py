import pytest

from tests.comparison.conftest import sweep, template

__all__ = ["sweep", "template"]


@pytest.fixture
def no_figures(monkeypatch):
    """Leave out a report's figures, which take most of its time."""
    for name in ("draw_standings", "draw_replicates"):
        monkeypatch.setattr(f"batchlab.report.candidate_plots.{name}", lambda *arguments: None)
    for name in ("draw_curves", "draw_det_curves"):
        monkeypatch.setattr(f"batchlab.report.plots.{name}", lambda *arguments: None)
