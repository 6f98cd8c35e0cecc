import pytest


@pytest.fixture(autouse=True)
def no_report_pictures(monkeypatch):
    """Leave a report's pictures empty in this process. Rendering them takes longer than a small sweep."""
    monkeypatch.setattr("batchlab.report.document.Picture.png", b"")
