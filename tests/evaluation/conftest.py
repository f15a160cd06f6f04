import json
from pathlib import Path

import pytest

from treadle.cli import main


@pytest.fixture
def treadle(tmp_path, monkeypatch, capsys):
    """Runs the command in an empty folder. Given `cases`, it writes them to cases.jsonl first."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    def run(*arguments, cases=None):
        if cases:
            Path("cases.jsonl").write_text("\n".join(map(json.dumps, cases)))
        with pytest.raises(SystemExit) as ended:
            main(list(arguments))
        return ended.value.code or 0, *capsys.readouterr()

    return run
