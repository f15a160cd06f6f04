from pathlib import Path

import pytest

from treadle import toolbox


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """The working directory. Its parent is the outside world."""
    inside = tmp_path / "project"
    inside.mkdir()
    monkeypatch.chdir(inside)
    return inside


@pytest.fixture
def ask():
    """Saves a file, and gives the rows and the notes of a query on it."""

    def ask(content, sql="SELECT sum(amount), count(*) FROM {}", name="t.csv"):
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
        lines = toolbox.query_data(sql.replace("{}", f"'{name}'")).splitlines()[1:]
        notes = [line for line in lines if line.startswith("[")]
        return [line for line in lines if line not in notes], " ".join(notes)

    return ask
