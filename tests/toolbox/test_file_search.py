import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from treadle import Retry
from treadle.toolbox import file_search, list_files, search_files, workspace

needs_git = pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")


def make(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())


def git(*arguments):
    subprocess.run(["git", *arguments], check=True, capture_output=True)


def test_a_listing_marks_folders():
    make({"b.txt": "", "a/c.py": "", "a/d/e.py": "", "a/f.md": ""})
    assert list_files() == "a/\nb.txt"
    assert list_files("a") == "c.py\nd/\nf.md"
    assert list_files("*.py") == list_files("a/**/*.py") == "a/c.py\na/d/e.py"
    assert list_files("a/*.{md,py}") == "a/c.py\na/f.md\na/d/e.py"
    assert list_files("*.rs") == "There are no files in *.rs."


@pytest.mark.parametrize("use", [list_files, lambda path: search_files("a", path)])
def test_a_missing_folder_is_an_error(use):
    with pytest.raises(Retry, match="nowhere does not exist"):
        use("nowhere")


def test_a_long_listing_is_cut():
    make({f"{number:03}": "" for number in range(250)})
    assert list_files().split("\n")[199:] == ["199", "[50 more. Narrow the path, as in folder/a*.txt.]"]


@pytest.mark.parametrize(
    ("pattern", "numbers"),
    [
        ("TOTAL", [1, 4]),
        ("add(a, b)", [2]),
        ("add(", [2]),
        ("a || b", [3]),
        ("c++", [5]),
        (".*", [1, 2, 3, 4, 5]),
        (r"^\s+return|\d{3}$", [3, 4]),
        ("CAFÉ", [4]),
        ("$5.00 #1 a&b ~x-y", [5]),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_a_pattern_is_text_or_an_expression(pattern, numbers, encoding):
    lines = ["Total", "def add(a, b):", "  return a || b", "café total 123", "C++ $5.00 #1 a&b ~x-y"]
    make({"src/a.txt": "\r\n".join(lines).encode(encoding)})
    found, _, note = search_files(pattern).partition("\n[src/a.txt: Read as")
    assert bool(note) == (encoding != "utf-8")
    assert found == "\n".join(f"src/a.txt:{n}: {lines[n - 1].strip()}" for n in numbers)


@pytest.mark.parametrize("pattern", ["(a+)+$", "(a|aa)*b", "(.*a){30}b", "((a{100}){100}){100}"])
def test_no_pattern_hangs(pattern):
    make({"a.txt": "a" * 10_000 + "!"})
    assert search_files(pattern).startswith("No match")


@pytest.mark.parametrize("pattern", ["", "a\nb", "a(?!b)", r"(a)\1"])
def test_a_pattern_that_cannot_work_is_refused(pattern):
    with pytest.raises(Retry, match=r"(?i)pattern"):
        search_files(pattern)


def test_text_that_looks_the_same_matches():
    make({"a.txt": "cafe\u0301\xa0noir"})
    assert search_files("café noir") == "a.txt:1: cafe\u0301\xa0noir"


def test_respelling_makes_no_ascii_word_that_the_sieve_would_miss():
    changed = [
        one for one in map(chr, range(128, sys.maxunicode + 1)) if file_search._as_it_looks(one) != one
    ]
    for character in "abcdefghijklmnopqrstuvwxyz0123456789_-|":
        pattern = file_search._Pattern(character)
        assert all(pattern.may_match(one.encode()) for one in changed if pattern.matches(one))
    make({"a.txt": "300 \N{KELVIN SIGN}elvin"})
    assert search_files("kelvin").startswith("a.txt:1:")


def test_a_pattern_that_was_not_used_as_an_expression_says_so():
    make({"a.txt": "a\n\nb"})
    assert search_files("^$", "a.txt") == "No match for ^$, taken as plain text."


def test_output_is_bounded_and_shows_the_match():
    make({"a.txt": ("x" * 5000 + "needle" + "y" * 5000 + "\n") * 60})
    *found, note = search_files("needle").split("\n")
    assert len(found) == 50
    assert all("needle" in line and len(line) < 220 for line in found)
    assert "more" in note


@pytest.mark.parametrize("at", [0, 15_380, 16_381, 27_470, 32_765, 40_000])
def test_a_match_is_found_once_wherever_it_falls(at):
    make({"a.txt": "short\n" * 20_000 + "x" * at + "needle" + "x" * 40_000 + "\n\nneedle"})
    assert [line.split(":")[1] for line in search_files("needle").split("\n")] == ["20001", "20003"]


def test_a_search_that_runs_out_of_time_says_so(monkeypatch):
    make({"a.txt": "needle"})
    monkeypatch.setattr(file_search, "SEARCH_SECONDS", -1)
    assert search_files("needle").startswith("[Out of time at a.txt")


def test_a_file_that_could_not_be_searched_is_named(monkeypatch):
    def refuse(name, *_):
        raise PermissionError(13, "Permission denied", name)

    make({"a.txt": "needle"})
    monkeypatch.setattr(workspace, "open", refuse, raising=False)
    assert search_files("needle").endswith("[a.txt: Not searched: Permission denied.]")


def test_clutter_pipes_and_links_are_passed_over(folder):
    make({"a.txt": "needle", "node_modules/b.js": "needle", ".venv/c": "needle", "d.bin": "needle\0"})
    make({"../outside/e.txt": "needle"})
    os.mkfifo("pipe")
    os.symlink("../outside", "door")
    os.symlink("../outside/e.txt", "link.txt")
    assert search_files("needle") == "a.txt:1: needle"
    assert search_files("needle", "node_modules") == "node_modules/b.js:1: needle"


@needs_git
def test_what_git_ignores_is_searched_only_when_named():
    make(
        {
            ".gitignore": "build/\n*.log",
            ".github/ci.yml": "needle",
            "build/a": "needle",
            "src/b.log": "needle",
        }
    )
    make({"src/é c.py": "needle", "vendor/inner/d.py": "needle"})
    git("init")
    git("init", "vendor/inner")
    found = [line.partition(":")[0] for line in search_files("needle").split("\n")]
    assert found == [".github/ci.yml", "src/é c.py", "vendor/inner/d.py"]
    assert search_files("needle", "src") == "src/é c.py:1: needle"
    assert search_files("needle", "build") == "build/a:1: needle"
    assert search_files("needle", "*.log") == "src/b.log:1: needle"


@needs_git
def test_a_tracked_folder_that_became_a_link_is_not_followed():
    make({"docs/a.txt": "needle", "gone.txt": ""})
    git("init")
    git("add", ".")
    os.rename("docs", "../outside")
    os.symlink("../outside", "docs")
    os.remove("gone.txt")
    assert search_files("needle").startswith("No match for needle.")
    assert list_files("*") == "docs"


@needs_git
def test_a_repository_cannot_make_a_search_run_its_programs():
    make({"a.txt": "needle"})
    git("init")
    git("add", ".")
    git("config", "core.fsmonitor", "touch ran #")
    assert search_files("needle") == "a.txt:1: needle"
    assert not os.path.exists("ran")
    git("ls-files", "--others")
    assert os.path.exists("ran")


@pytest.mark.parametrize("pattern", ["^needle$", "café au", "nowhere", "NEEDLE"])
def test_the_sieve_changes_no_result(pattern, monkeypatch):
    texts = [
        "hay\n",
        "needle\r\nhay",
        "hay\rneedle",
        "cafe\u0301\xa0au lait",
        "hay\n" * 20_000 + "needle",
        "",
    ]
    codecs = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"]
    make({f"{at}.{codec}": text.encode(codec, "ignore") for at, text in enumerate(texts) for codec in codecs})
    make({"a.pdf": "%PDF-1.4 broken", "b.docx": b"PK\x03\x04", "c.bin": "needle\0", ".env": "needle"})
    make({"long": "hay\n" * 2**20 + "needle"})
    Path("link").symlink_to("1.utf-8")
    sieved = search_files(pattern)
    monkeypatch.setattr(file_search, "suspects", lambda folder, may_match: folder.names)
    assert sieved == search_files(pattern) and "a.pdf" in sieved


def test_a_search_opens_no_part_of_a_database_that_is_in_use(monkeypatch):
    make(dict.fromkeys(["a.db", "a.db-shm", "a.db-wal", "b.txt"], "hay"))
    opened, real = [], os.open
    monkeypatch.setattr(os, "open", lambda path, *more: opened.append(path) or real(path, *more))
    search_files("needle")
    assert [path for path in opened if path != os.devnull] == ["b.txt"]
