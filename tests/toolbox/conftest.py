import pytest
from toolbox.stand_ins import Services

from treadle.toolbox import notifications


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """The working directory. Its parent is the outside world."""
    inside = tmp_path / "project"
    inside.mkdir()
    monkeypatch.chdir(inside)
    return inside


@pytest.fixture
def services(monkeypatch):
    with Services() as running:
        for name, value in running.environment.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr(notifications, "_paused", {})
        yield running
