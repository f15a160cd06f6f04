"""What people do on the page besides asking."""

import base64
import io
import re
from mimetypes import guess_type
from pathlib import Path

import pytest
from fakes.documents import pdf, xlsx
from fakes.provider import Say, use
from mcp_client.servers import OFFICE, free_port, listening
from models.test_hosted_tools import SEARCHES, URL
from PIL import Image as Picture
from playwright.sync_api import expect
from serve.browsing import IN_CHROMIUM, box, button, idle, send, states, talk

from treadle import Agent, ToolOutput, toolbox
from treadle.code import code_mode
from treadle.mcp import MCP

pytestmark = IN_CHROMIUM

GIVE = """(box, [kind, name, data]) => {
    const files = new DataTransfer();
    files.items.add(new File([Uint8Array.from(atob(data), (char) => char.charCodeAt(0))], name));
    const options = { bubbles: true, cancelable: true, clipboardData: files, dataTransfer: files };
    box.dispatchEvent(new (kind === "paste" ? ClipboardEvent : DragEvent)(kind, options));
}"""


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def png():
    Picture.new("RGB", (30, 20)).save(data := io.BytesIO(), "PNG")
    return data.getvalue()


def choose(page, name, data):
    with page.expect_file_chooser() as chooser:
        button(page, "Attach files").click()
    chooser.value.set_files({"name": name, "mimeType": guess_type(name)[0], "buffer": data})


def test_files_are_attached_by_button_paste_and_drop(page, visit, provider):
    provider.script("Seen.", "Seen again.")
    visit()
    choose(page, "notes.txt", b"Buy chains.")
    box(page).evaluate(GIVE, ["paste", "shot.png", base64.b64encode(png()).decode()])
    box(page).evaluate(GIVE, ["drop", "more.txt", base64.b64encode(b"And pads.").decode()])
    expect(page.locator("#attached li")).to_have_text(["notes.txt", "shot.png", "more.txt"])
    page.reload()
    send(page, "Look")
    expect(page.locator(".prompt img")).to_have_js_property("naturalWidth", 30)
    with page.expect_download() as download:
        page.get_by_role("link", name="Download notes.txt").click()
    assert Path(download.value.path()).read_bytes() == b"Buy chains."
    button(page, "Edit").click()
    button(page, "Remove more.txt").click()
    send(page, "Look again")
    expect(talk(page)).to_have_text(["Look again", "Seen again."])
    first, second = (str(request.body) for request in provider.requests)
    assert "And pads." in first and "And pads." not in second and "Buy chains." in second


@pytest.mark.parametrize(
    ("name", "data", "reason"),
    [
        ("big.txt", lambda: b"x" * (20 * 2**20 + 1), "big.txt is too large"),
        ("photo.png", lambda: png()[:45], "photo.png is damaged"),
        ("photo.bmp", lambda: b"\0\1\2" * 9, "photo.bmp cannot be read"),
        ("memo.flac", lambda: b"fLaC\0" + bytes(50), "The model cannot take memo.flac"),
        ("locked.pdf", lambda: pdf("Secret", password="x"), "locked.pdf is protected by a password"),
    ],
)
def test_a_file_that_cannot_be_used_gets_a_reason_and_the_draft_stays(page, visit, name, data, reason):
    client = visit()
    box(page).fill("What is this?")
    choose(page, name, data())
    if name not in ("big.txt", "photo.png"):  # The page itself refuses those.
        button(page, "Send").click()
    expect(page.locator("#problem")).to_contain_text(reason)
    page.reload()
    expect(box(page)).to_have_value("What is this?")
    assert client.threads() == []


def test_an_attached_spreadsheet_is_queried_and_drawn_in_its_own_chat_alone(page, visit, provider):
    total = use("query_data", sql="SELECT sum(amount) FROM 'sales.xlsx'")
    chart = use("plot_data", sql="SELECT month, amount FROM 'sales.xlsx'", kind="bar", title="Sales")
    provider.script([total, chart], "It is 350.", total, "There is no such file.")
    visit(tools=[toolbox.query_data, toolbox.plot_data])
    choose(page, "sales.xlsx", xlsx(Sales=[["month", "amount"], ["Jan", 100], ["Feb", 250]]))
    send(page, "Total?")
    expect(states(page)).to_have_text(["Done", "Done"], timeout=60_000)
    expect(page.locator(".result").first).to_contain_text("350")
    expect(page.locator("#messages > .files img")).not_to_have_js_property("naturalWidth", 0)
    idle(page)
    button(page, "New chat").click()
    send(page, "Total?")
    expect(states(page)).to_have_text(["Failed"])


def test_another_answer_an_edit_and_an_export(page, visit, provider):
    provider.script("Oslo.", "Lima.", use("add", a=1, b=2), "It is Lima.", "Quito.")
    visit()
    for question in ("Norway?", "Peru?"):
        send(page, question)
        expect(page.locator(".prompt:has(.edit:visible)")).to_have_text(question)
    button(page, "Another answer").click()
    expect(talk(page)).to_have_text(["Norway?", "Oslo.", "Peru?", "It is Lima."])
    idle(page)
    with page.expect_download() as download:
        button(page, "Export").click()
    exported = Path(download.value.path()).read_text()
    assert exported.startswith("# Norway?\n\n## You") and "## Tool: Done" in exported
    assert exported.count("Lima") == 1
    box(page).fill("A draft")
    button(page, "Edit").click()
    expect(box(page)).to_have_value("Peru?")
    send(page, "Ecuador?")
    expect(talk(page)).to_have_text(["Norway?", "Oslo.", "Ecuador?", "Quito."])
    expect(box(page)).to_have_value("A draft")
    assert [turn.text for turn in provider.requests[-1].turns] == ["Norway?", "Oslo.", "Ecuador?"]


def test_code_and_answers_are_copied(new_page, visit, provider):
    answer = "Try **this**:\n\n```python\nif a < b:\n\tpass\n```\n\n- [x] See https://a.example/b."
    provider.script(answer)
    page = new_page(permissions=["clipboard-read", "clipboard-write"])
    visit(page)
    send(page, "Code")
    idle(page)
    expect(page.locator(".code .keyword")).to_have_text(["if", "pass"])
    expect(page.get_by_role("checkbox", name="Done")).to_be_checked()
    expect(page.locator(".answer a")).to_have_attribute("href", "https://a.example/b")
    for name, text in (("Copy the code", "if a < b:\n\tpass\n"), ("Copy the answer", answer)):
        button(page, name).click()
        expect(button(page, name)).to_contain_class("copied")
        assert page.evaluate("navigator.clipboard.readText()") == text


def test_a_selection_and_the_readers_place_outlast_streaming(page, visit, provider):
    provider.script(Say("Keep these words, " + "and *more* of them, " * 15 + "\n\nA line." * 60, delay=0.02))
    visit()
    send(page, "Go on")
    expect(page.locator(".answer")).to_contain_text("Keep these words")
    select = "p => getSelection().setBaseAndExtent(p.firstChild, 5, p.firstChild, 16)"
    page.locator(".draft .answer p").first.evaluate(select)
    idle(page)
    assert page.evaluate("getSelection().toString()") == "these words"
    expect(page.locator(".answer p").first).to_be_in_viewport()
    button(page, "Jump to the latest").click()
    expect(page.locator(".answer p").last).to_be_in_viewport()
    expect(button(page, "Jump to the latest")).to_be_hidden()


def test_a_long_result_is_read_whole_without_colour_codes(page, visit, provider):
    def log() -> str:
        """Give the log."""
        return "".join(f"\x1b[31mline\x1b[0m {number}\r\n" for number in range(9000))

    provider.script(use("log"), "Long.")
    visit(tools=[log])
    send(page, "Log")
    idle(page)
    page.locator(".call summary").first.click()
    button(page, "Show all of it").click()
    expect(page.locator(".result")).to_be_focused()
    assert page.locator(".result").text_content() == "".join(f"line {n}\n" for n in range(9000))


def test_a_turn_is_undone_and_an_edit_that_cannot_work_is_not_asked_about(page, visit, provider):
    Path("a.txt").write_text("old\n")
    edits = [use("edit_file", path="a.txt", old_text=old, new_text="new") for old in ("absent", "old")]
    provider.script(*edits, "Edited.")
    visit(tools=[toolbox.edit_file])
    send(page, "Edit")
    expect(states(page)).to_have_text(["Failed", "Waiting for approval"])
    button(page, "Approve").click()
    for name, text in (("Undo the changes to a.txt", "old\n"), ("Redo the changes", "new\n")):
        button(page, name).click()
        expect(button(page, name)).to_be_hidden()
        expect(page.locator("#report")).to_have_text("Restored: a.txt")
        assert Path("a.txt").read_text() == text
    expect(talk(page)).to_have_text(["Edit", "Edited."])


def test_a_scripts_calls_are_folded_and_the_rest_approved_at_once(page, visit, provider, tools, paid):
    provider.script(use("run_code", code="for n in range(20):\n    pay(amount=n)"), "Paid.")
    visit(tools=[code_mode(tools)])
    send(page, "Pay them")
    expect(states(page)).to_have_text(["Waiting for approval"] * 2)
    button(page, "Approve the rest of these").click()
    idle(page)
    expect(page.locator(".call .call:visible")).to_have_count(0)
    page.get_by_text("20 calls inside: 20 done").click()
    button(page, "Show the other 15").click()
    expect(page.locator(".call .call:visible")).to_have_count(20)
    assert paid == list(range(20))


def test_a_tools_form_is_filled_in(page, visit, provider, stack):
    port = free_port()
    office = stack.enter_context(
        MCP(stack.enter_context(listening([*OFFICE, str(port)], port)) + "/mcp", trusted=True)
    )
    provider.script(use("book", day="Monday"), "Booked.")
    visit(tools=[office], approve=True)
    send(page, "Book")
    expect(states(page)).to_have_text(["Waiting for your answer"])
    expect(page.locator(".approval")).to_contain_text("Which table on Monday?")
    page.get_by_label("How many are coming").fill("20")
    button(page, "Accept").click()
    expect(page.locator("#problem")).to_contain_text("does not fit")
    page.get_by_label("How many are coming").fill("4")
    page.get_by_label("Place").select_option("outside")
    button(page, "Accept").click()
    expect(page.locator(".result")).to_have_text("Monday: 4 outside")


@pytest.mark.parametrize("protocol", ["anthropic", "gemini"])
def test_a_providers_search_is_shown_with_its_sources(page, visit, provider, protocol):
    provider.script(SEARCHES[protocol])
    visit(agent=Agent(provider.model(protocol)))
    send(page, "High tide?")
    idle(page)
    expect(states(page)).to_have_text(["Done"])
    expect(page.get_by_role("link", name="Tides")).to_have_attribute("href", URL)


def test_a_file_too_large_to_keep_says_so_and_says_when_it_has_gone(page, visit, provider, tmp_path):
    small, large = tmp_path / "small.csv", tmp_path / "large.csv"

    def export() -> ToolOutput:
        """Export the orders."""
        small.write_text("1")
        large.write_text("1" * (10 * 2**20 + 1))
        return ToolOutput("Exported.", files=[small, large])

    provider.script(use("export"), "Here.")
    visit(tools=[export])
    send(page, "Export")
    idle(page)
    expect(page.locator(".files > div")).to_have_text([re.compile("^large.csv.*no copy.*over 10 MB")])
    with page.expect_download() as download:
        page.get_by_role("link", name="large.csv").click()
    assert download.value.path().stat().st_size == large.stat().st_size
    large.unlink()
    page.get_by_role("link", name="large.csv").click()
    expect(page.get_by_text("changed or gone")).to_be_visible()
