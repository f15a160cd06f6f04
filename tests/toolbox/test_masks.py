import asyncio
import re
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from treadle import Call, Retry
from treadle.secrets import MASK, remember
from treadle.toolbox import edit_file, preview, read_file, run_shell, search_files, write_file

ONE, TWO = "Q1Z" * 12, "W2J" * 12
SETTINGS = f"# shop\nSHOP_KEY={ONE}\nDEBUG=0\nMAIL_TOKEN={TWO}\n"
TWINS = f'{{"a": {{"API_KEY": "{ONE}"}}, "b": {{"API_KEY": "{TWO}"}}}}'
FILE = Path("settings")
KNOWN = "K9V" * 12


@pytest.mark.parametrize("secret", [f" sk-{ONE} ", f" SHOP_KEY={ONE} ", KNOWN])
@pytest.mark.parametrize("cut", [200, 8_000, 20_000, 32_768])
def test_no_cut_lets_a_piece_through(secret, cut):
    remember(KNOWN)
    for inside in range(3, len(secret), 14):
        before = "." * (cut - inside)
        FILE.write_text(f"{before}{secret}{'.' * 20_000}{secret}{before}")
        shown = [read_file("settings", 1, column) for column in (1, cut + 1)]
        shown += [search_files(pattern) for pattern in (r"\.", r"\w\d")]
        shown += [asyncio.run(run_shell("cat settings"))]
        assert not re.search("Q1|1Z|K9|9V", "".join(shown))
        assert MASK in shown[1]


def test_a_key_cannot_be_guessed_a_character_at_a_time():
    FILE.write_text(SETTINGS)
    assert search_files("SHOP_KEY=Q").startswith("No match")
    with pytest.raises(Retry, match="is not in"):
        edit_file("settings", "SHOP_KEY=Q", "")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@settings(
    derandomize=True, database=None, deadline=None, max_examples=15, suppress_health_check=list(HealthCheck)
)
@given(st.permutations(range(4)), st.integers(1, 4))
def test_lines_that_are_written_back_keep_their_keys(encoding, line_end, order, kept):
    FILE.write_bytes(SETTINGS.replace("\n", line_end).encode(encoding))
    shown, real = read_file("settings").split("\n"), SETTINGS.split("\n")
    write_file("settings", "".join(f"{shown[line]}\n" for line in order[:kept]))
    assert FILE.read_bytes() == "".join(real[line] + line_end for line in order[:kept]).encode(encoding)


@pytest.mark.parametrize(
    ("text", "old", "new", "expected"),
    [
        (SETTINGS, f"{MASK}\nDEBUG=0", f"{MASK}\nDEBUG=1", SETTINGS.replace("G=0", "G=1")),
        (SETTINGS, f"TOKEN={MASK}", "TOKEN=fresh", SETTINGS.replace(TWO, "fresh")),
        (TWINS, f'"b": {{"API_KEY": "{MASK}"', f'"c": {{"API_KEY": "{MASK}"', TWINS.replace('"b"', '"c"')),
        (f"It says {MASK}.", f"says {MASK}", f"says {MASK} now", f"It says {MASK} now."),
    ],
)
def test_an_edit_works_on_what_was_shown(text, old, new, expected):
    FILE.write_text(text)
    edit_file("settings", old, new)
    assert FILE.read_text() == expected


@pytest.mark.parametrize(
    ("text", "change"),
    [
        (TWINS, lambda: write_file("settings", read_file("settings"))),
        (SETTINGS, lambda: write_file("settings", f"OTHER_KEY={MASK}\n")),
        (SETTINGS, lambda: write_file("settings", "SHOP_KEY=[redacted]\n")),
        (SETTINGS, lambda: write_file("copy", read_file("settings"))),
        (SETTINGS, lambda: edit_file("settings", "KEY=[secret", "KEY=")),
        (SETTINGS, lambda: edit_file("settings", "SHOP_KEY=", "shop is ")),
        (SETTINGS, lambda: edit_file("settings", f"KEY={MASK}", f"KEY={MASK}x")),
        (SETTINGS, lambda: asyncio.run(run_shell(f"echo 'SHOP_KEY={MASK}' >settings"))),
    ],
)
def test_what_would_lose_alter_or_uncover_a_key_is_refused(folder, text, change):
    FILE.write_text(text)
    with pytest.raises(Retry, match="secret"):
        change()
    assert {path.name: path.read_text() for path in folder.iterdir()} == {"settings": text}


def test_a_diff_hides_the_files_keys_and_shows_what_the_model_wrote():
    FILE.write_text(SETTINGS)
    arguments = {"path": "settings", "old_text": f"KEY={MASK}", "new_text": "KEY=sk-0123456789abcdefghijk"}
    diff = preview(Call("1", "edit_file", arguments), edit_file).split("\n")[3:]
    changed = [f"-SHOP_KEY={MASK}", "+SHOP_KEY=sk-0123456789abcdefghijk"]
    assert diff == [" # shop", *changed, " DEBUG=0", f" MAIL_TOKEN={MASK}"]


def test_in_a_file_of_credentials_a_secret_needs_no_label():
    Path("token.txt").write_text(f"for the shop {ONE}\n")
    assert read_file("token.txt") == f"for the shop {MASK}"
    write_file("token.txt", f"# new\nfor the shop {MASK}\n")
    assert Path("token.txt").read_text() == f"# new\nfor the shop {ONE}\n"
