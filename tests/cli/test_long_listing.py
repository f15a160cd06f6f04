import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from treadle import Said
from treadle.cli import main
from treadle.store import open_store


def listed(capsys, *arguments):
    with pytest.raises(SystemExit):
        main(["chats", *map(str, arguments)])
    out, err = capsys.readouterr()
    return out.splitlines(), err


def test_only_the_latest_chats_are_listed_unless_all_are_asked_for(capsys):
    store = open_store()
    for number in range(101):
        store.append(f"chat-{number}", 0, Said(("Hello",)), saved=number + 1)
    lines, note = listed(capsys)
    assert len(lines) == 100 and lines[0].startswith("chat-100 ") and "--all" in note
    for option in ("--all", "--json"):
        lines, note = listed(capsys, option)
        assert (len(lines), note) == (101, "")


def test_listing_indexes_a_store_of_the_first_release_and_leaves_its_format(capsys, tmp_path):
    path = shutil.copy(Path(__file__).parent.parent / "store/format-1.db", tmp_path)
    assert listed(capsys, "--store", path)[0] == listed(capsys, "--all", "--store", path)[0] != []
    with closing(sqlite3.connect(path)) as database:
        assert database.execute("SELECT version FROM treadle_format").fetchall() == [(1,)]
        assert database.execute("SELECT 1 FROM sqlite_master WHERE name = 'treadle_by_time'").fetchall()
