"""Charts, and what read_file and search_files make of files that are not plain text."""

import base64
import io
import os
import re
from pathlib import Path

import pytest
from fakes.documents import docx, pdf, xlsx
from PIL import Image as Picture

from treadle import Agent, Call, File, Retry, UsageError, documents, toolbox
from treadle.cli.loading import load_tools
from treadle.cli.pictures import picture
from treadle.cli.screen import Screen
from treadle.cli.view import View
from treadle.testing import ScriptedModel
from treadle.toolbox import plot_data, read_file, search_files

LARGE = "id,amount\n" + "".join(f"{number},1.50\n" for number in range(5000))


@pytest.fixture(autouse=True)
def charts(tmp_path, monkeypatch):
    monkeypatch.setenv("TREADLE_CACHE_DIR", str(tmp_path))
    for name in ("TMUX", "STY", "ZELLIJ", "TERM", "TERM_PROGRAM", "LC_TERMINAL"):
        monkeypatch.delenv(name, raising=False)
    Path("t.csv").write_text("name,amount\n$a_$,5\nb,7\nb,9\n")


def call(tool, prompt="Go", **arguments):
    model = ScriptedModel([Call("1", tool.name, arguments), "Done."])
    return Agent(model, tools=[tool]).run(prompt).calls[0]


@pytest.mark.parametrize("kind", ["line", "bar", "scatter"])
def test_the_person_gets_a_chart_and_the_model_its_figures(kind):
    done = call(plot_data, sql="SELECT name, sum(amount) FROM 't.csv' GROUP BY 1", kind=kind, title="$x^$")
    assert "b|16" in done.content
    colours = Picture.open(done.files[0]).convert("RGB").getcolors(2**20)
    assert (31, 119, 180) in [colour for _, colour in colours]


@pytest.mark.parametrize(
    ("sql", "advice"),
    [
        ("FROM 't.csv'", "several rows"),
        ("SELECT name FROM 't.csv'", "a number for y"),
        ("SELECT range, 1 FROM range(500)", "500 bars"),
    ],
)
def test_a_chart_that_would_mislead_is_refused(sql, advice):
    with pytest.raises(Retry, match=advice):
        plot_data(sql)


def test_a_terminal_that_can_is_sent_the_whole_picture(monkeypatch):
    (path,) = plot_data("SELECT amount, 1 FROM 't.csv'").files
    assert picture(path, 80) == ""
    monkeypatch.setenv("TERM_PROGRAM", "iTerm.app")
    assert base64.b64decode(picture(path, 80).partition(":")[2]) == Path(path).read_bytes()
    monkeypatch.setenv("TERM", "xterm-kitty")
    terminal = type("Terminal", (io.StringIO,), {"isatty": lambda _: True})()
    monkeypatch.setattr(Screen, "size", os.terminal_size((80, 24)))
    View(Screen(io.StringIO(), terminal))._show_call(
        Call("1", "plot_data", {}, content="", files=(path,)), ""
    )
    more, chunks = zip(*re.findall(r"m=(\d);(.*?)\x1b\\", terminal.getvalue()), strict=True)
    assert base64.b64decode("".join(chunks)) == Path(path).read_bytes()
    assert "".join(more).lstrip("1") == "0"
    assert picture("t.csv", 80) == ""


def test_documents_are_read_and_searched():
    Path("a.pdf").write_bytes(pdf("table", "scan"))
    Path("b.docx").write_bytes(docx())
    Path("c.xlsx").write_bytes(xlsx(One=[["a"]], Two=[["South", None, 75]]))
    Path("d.pdf").write_bytes(pdf("South", password="x"))
    assert "| South |  | 75 |" in read_file("b.docx")
    assert read_file("c.xlsx") == "[Sheet One]\na\n[Sheet Two]\nSouth||75"
    found = search_files("south")
    assert re.findall(r"(?m)^(\w\.\w+):\d+:.*75", found) == ["a.pdf", "b.docx", "c.xlsx"]
    assert "[a.pdf: 1 page(s) are scans" in found
    assert "[d.pdf: Not searched: it is protected by a password" in found


def test_a_picture_goes_to_the_model():
    Picture.new("RGB", (4, 4)).save("a.png")
    assert call(read_file, path="a.png").attachments[0].data == Path("a.png").read_bytes()
    Path("cut.png").write_bytes(Path("a.png").read_bytes()[:40])
    assert "cut.png is damaged" in call(read_file, path="cut.png").content


def test_a_large_table_is_summed_up_unless_lines_are_asked_for():
    Path("large.csv").write_text(LARGE)
    about = "'large.csv' has 5,000 rows. Columns: id BIGINT, amount DECIMAL(18,2). First rows:\n0|1.50\n"
    assert read_file("large.csv").startswith(about)
    assert read_file("large.csv", end_line=2).startswith("id,amount\n0,1.50\n[")
    attached = File(LARGE.encode(), name="other.csv")
    assert "5,000 rows" in call(read_file, [attached, "Go"], path="other.csv").content


def test_the_command_offers_the_tools_or_else_names_the_extra(monkeypatch):
    assert [tool.name for tool in load_tools(["default"])][-2:] == ["query_data", "plot_data"]
    for module in (toolbox, documents):
        monkeypatch.setattr(module, "find_spec", lambda _: None)
    assert load_tools(["default"]) == toolbox.DEFAULT
    with pytest.raises(UsageError, match='"data" extra'):
        load_tools(["data"])
    Path("large.csv").write_text(LARGE)
    assert re.match(r'(?s)id,amount\n.*Querying a table needs the "data" extra', read_file("large.csv"))
