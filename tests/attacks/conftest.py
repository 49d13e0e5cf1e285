import pytest

from advboard.lab.attacks import adaptive, autoattack


@pytest.fixture(autouse=True)
def short_searches(monkeypatch):
    """The models in these tests are easy, and a full search would spend its time on images that cannot be broken."""
    monkeypatch.setattr(autoattack, "caps", lambda small: autoattack.Caps(10, 3, 50))
    monkeypatch.setattr(adaptive, "effort", lambda small: adaptive.AdaptiveSettings(20, 3, 2, 8))
