from pathlib import Path

import pytest
from toolbox.conftest import folder as folder

from treadle import toolbox


@pytest.fixture
def ask():
    """Saves a file, and gives the rows and the notes of a query on it."""

    def ask(content, sql="SELECT sum(amount), count(*) FROM {}", name="t.csv"):
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
        lines = toolbox.query_data(sql.replace("{}", f"'{name}'")).splitlines()[1:]
        notes = [line for line in lines if line.startswith("[")]
        return [line for line in lines if line not in notes], " ".join(notes)

    return ask
