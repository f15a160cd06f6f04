"""The page by keyboard, on a phone, and as axe sees it."""

from pathlib import Path

import pytest
from fakes.provider import Say, Status, use
from playwright.sync_api import expect
from serve.browsing import IN_CHROMIUM, PHONE, box, button, idle, send, talk
from serve.harness import TOKEN, said

pytestmark = IN_CHROMIUM

AXE = Path(__file__).parent / "node_modules/axe-core/axe.min.js"
ANSWER = """# Title

A [link](https://a.example) and `code`.

### Deeper

```python
def f(a=1): return "b"  # c
```

| a | b |
|---|--:|
| 1 | 2 |

- [x] Done
- [ ] Not yet

> A quote
"""
SMALL = """[...document.querySelectorAll("button, summary, input:enabled, textarea, #chats a, a.chip")]
    .filter((target) => target.checkVisibility())
    .filter((target) => Math.min(target.offsetWidth, target.offsetHeight) < 44)
    .map((target) => target.outerHTML.slice(0, 80))"""


def each_state(page, provider):
    """Leads the page through all that it can show."""
    calls = [use("add", a=1, b=2), use("add", a="x"), use("pay", amount=1), use("pay", amount=2)]
    provider.script(Say(ANSWER, thought="Hm."), calls, Status(401, "Bad key."))
    expect(page.locator("#welcome")).to_be_visible()
    yield
    page.locator("#chooser").set_input_files({"name": "a.txt", "mimeType": "text/plain", "buffer": b"a"})
    expect(page.locator("#attached li")).to_be_visible()
    yield
    send(page, "Show me")
    idle(page)
    send(page, "Pay")
    page.locator(".approve").nth(1).click()
    expect(page.locator("#approved-ones")).to_be_visible()
    page.locator(".call summary").first.click()
    yield
    button(page, "Deny").click()
    expect(button(page, "Try again")).to_be_visible()
    button(page, "Edit").click()
    yield
    button(page, "Rename").click()
    yield
    page.keyboard.press("Escape")
    page.keyboard.press("Control+k")
    yield


@pytest.mark.skipif(not AXE.exists(), reason="needs: npm install --prefix tests/serve")
@pytest.mark.parametrize("device", [{}, PHONE], ids=["desktop", "phone"])
@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_axe_finds_nothing_and_a_phones_targets_are_large(new_page, visit, provider, scheme, device):
    page = new_page(color_scheme=scheme, **device)
    visit(page)
    page.evaluate(AXE.read_text() + ";0")
    for _ in each_state(page, provider):
        found = page.evaluate("axe.run({ preload: false })")["violations"]
        assert [(each["id"], [node["html"][:99] for node in each["nodes"]]) for each in found] == []
        assert not device or page.evaluate(SMALL) == []


def test_enter_starts_a_new_line_on_a_phone(new_page, visit, provider):
    provider.script("Ok.")
    phone = new_page(**PHONE)
    visit(phone)
    box(phone).tap()
    phone.keyboard.type("One\nTwo")
    button(phone, "Send").tap()
    idle(phone)
    assert provider.requests[0].turns[0].text == "One\nTwo"


def test_keys_reach_the_box_search_and_a_new_chat_and_the_focus_is_never_lost(page, visit, provider):
    provider.script("One.", "Two.", [use("pay", amount=1), use("pay", amount=2)], "Paid.")
    visit()
    press = page.keyboard.press
    page.keyboard.type("First\n")
    idle(page)
    button(page, "Another answer").press("Enter")
    expect(talk(page)).to_have_text(["First", "Two."])
    expect(box(page)).to_be_focused()
    idle(page)
    press("ArrowUp")
    expect(box(page)).to_have_value("First")
    press("Escape")
    press("Control+k")
    expect(page.get_by_label("Search chats")).to_be_focused()
    press("Escape")
    expect(box(page)).to_be_focused()
    press("Control+Shift+O")
    button(page, "New chat").focus()
    page.keyboard.type("Pay\n")
    for amount in (1, 2):
        expect(page.locator(".approval", has_text=f"amount: {amount}")).to_be_focused()
        for key in ("Tab", "Tab", "Tab", "Enter"):
            press(key)
    expect(talk(page)).to_have_text(["Pay", "Paid."])
    expect(box(page)).to_be_focused()
    button(page, "Delete First").press("Enter")
    expect(button(page, "New chat")).to_be_focused()


@pytest.mark.skipif(not AXE.exists(), reason="needs: npm install --prefix tests/serve")
def test_a_long_list_passes_axe_and_enter_opens_what_a_search_finds(page, serve, provider):
    provider.script(*["Yes."] * 25)
    client = serve()
    for number in range(25):
        client.run(said(f"Topic {number}!"), thread=f"t{number}")
    page.goto(f"{client.base_url}?token={TOKEN}#thread=t3")
    expect(talk(page)).to_have_text(["Topic 3!", "Yes."])
    page.evaluate(AXE.read_text() + ";0")
    assert page.evaluate("axe.run({ preload: false })")["violations"] == []
    page.keyboard.press("Control+k")
    page.keyboard.type("17!\n")
    expect(talk(page)).to_have_text(["Topic 17!", "Yes."])
    expect(box(page)).to_be_focused()


def test_the_count_of_approvals_is_in_sight_however_many_there_are(page, visit, provider):
    provider.script([use("pay", amount=amount) for amount in range(9)])
    visit()
    send(page, "Pay")
    expect(page.locator(".approve").nth(8)).to_be_in_viewport()
    expect(button(page, "Approve all")).to_be_in_viewport()
