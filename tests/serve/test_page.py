"""The page, in Chromium."""

import pytest
from fakes.provider import Say, Status, use
from playwright.sync_api import expect
from serve.browsing import IN_CHROMIUM, box, button, send
from serve.harness import TOKEN, command, serving
from starlette.applications import Starlette
from starlette.routing import Mount

from treadle import Agent, Blocked, Hooks, OutcomeUnknown, ToolOutput, tool
from treadle.serve import app
from treadle.store import open_store
from treadle.toolbox import edit_file, run_shell

SVG = (
    '<svg xmlns="http://www.w3.org/2000/svg" width="90" height="30"><script>window.ran = true</script></svg>'
)

pytestmark = IN_CHROMIUM


def test_an_answer_streams_as_markdown_with_its_calls_and_cost(page, visit, provider, gate):
    provider.script(
        use("add", a=2**63, b=1), Say("It is **large**:\n\n- very much so", gate=gate, delay=0.01)
    )
    visit()
    send(page, "Add them")
    expect(page.locator(".answer strong")).to_have_text("large")
    expect(page.locator(".answer li")).to_have_text("very much so")
    gate.set()
    expect(page.locator("#usage")).to_have_text("30 tokens · $0.00021")
    page.locator(".call summary").first.click()
    expect(page.locator(".call .arguments")).to_have_text(f"a: {2**63}\nb: 1")
    expect(page.locator(".call .result")).to_have_text(str(2**63 + 1))
    expect(page.locator(".call .time")).to_contain_text("s")


def test_a_reload_in_a_run_or_an_approval_loses_nothing(page, visit, provider, gate, paid):
    provider.script(Say("I will pay.", [use("pay", amount=5)], gate=gate), "Done.")
    visit()
    send(page, "Pay")
    expect(page.locator(".answer")).to_have_text("I will pay.")
    box(page).fill("A draft")
    page.reload()
    expect(page.locator(".answer")).to_have_text("I will pay.")
    expect(box(page)).to_have_value("A draft")
    gate.set()
    expect(page.locator(".preview")).to_have_text("amount: 5")
    page.reload()
    button(page, "Approve").click()
    page.reload()
    expect(page.locator(".answer")).to_have_text(["I will pay.", "Done."])
    expect(page.locator(".user")).to_have_text("Pay")
    assert paid == [5] and len(provider.requests) == 2


def test_a_message_that_never_arrived_is_sent_after_a_reload(page, visit, provider):
    provider.script("One.", "Two.")
    visit()
    send(page, "First")
    expect(page.locator(".answer")).to_have_text("One.")
    page.route("**/act?*", lambda route: route.abort())
    send(page, "Second")
    expect(page.locator(".prompt").last).to_contain_text("Not sent yet")
    page.goto("about:blank")
    page.unroute_all()
    page.go_back()
    expect(page.locator(".user, .answer")).to_have_text(["First", "One.", "Second", "Two."])


def test_the_page_carries_on_when_the_server_is_killed_and_restarted(page, provider, gate):
    provider.script(Say("Half an ans", gate=gate), "A whole answer.")
    options = ("-m", "chat:fake", "--base-url", provider.base_url, "--port")
    with command(*options, 0, TREADLE_SERVE_TOKEN=TOKEN) as (_, address):
        page.goto(address)
        send(page, "Hi")
        expect(page.locator(".answer")).to_have_text("Half an ans")
    with command(*options, page.evaluate("location.port"), TREADLE_SERVE_TOKEN=TOKEN):
        expect(page.locator(".user, .answer")).to_have_text(["Hi", "A whole answer."])


def test_the_keyboard_is_enough(page, visit, provider, gate, paid):
    provider.script(Say("Hm", gate=gate), use("pay", amount=5), "Not paid.")
    visit()
    expect(box(page)).to_be_focused()
    page.keyboard.type("Pay\n")
    expect(page.locator(".answer")).to_have_text("Hm")
    page.keyboard.press("Escape")
    expect(page.get_by_role("alert")).to_contain_text("Stopped.")
    page.keyboard.press("Shift+Tab")
    page.keyboard.press("Shift+Tab")
    page.keyboard.press("Enter")
    expect(page.locator(".approval")).to_be_focused()
    page.keyboard.type("\n")  # A stray key decides nothing.
    page.keyboard.press("Tab")
    page.keyboard.type("Too much\n")
    expect(page.locator(".answer")).to_have_text(["Hm", "Not paid."])
    expect(box(page)).to_be_focused()
    assert paid == [] and "Too much" in provider.requests[-1].results[0]


def test_void_text_goes_and_an_error_can_be_retried(page, visit, provider):
    provider.script(Say("Wrong", thought="Hm.", fault="drop"), Status(401, "Bad key."), "Right.")
    visit()
    send(page, "Hi")
    expect(page.get_by_role("alert")).to_contain_text("Bad key")
    expect(page.locator(".answer, .reasoning")).to_have_count(0)
    button(page, "Try again").click()
    expect(page.locator(".answer")).to_have_text("Right.")


def test_a_double_click_approves_one_call(page, visit, provider, paid):
    provider.script(use("pay", amount=5), use("pay", amount=7))
    visit()
    send(page, "Pay")
    button(page, "Approve").click()
    expect(page.locator(".preview")).to_have_text("amount: 7")
    button(page, "Approve").hover()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    assert page.locator(".approval").is_visible() and paid == [5]


def test_an_edit_is_approved_by_its_diff(page, visit, provider, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.txt").write_text("old\n")
    provider.script(use("edit_file", path="a.txt", old_text="old", new_text="new\u202e"))
    visit(tools=[edit_file])
    send(page, "Edit")
    expect(page.locator(".preview .added").last).to_have_text("+new\\u202e")


def test_the_repeat_of_a_call_with_an_unknown_outcome_has_a_warning(page, visit, provider):
    @tool(approval=True)
    def pay(amount: int) -> str:
        """Pay a bill."""
        raise OutcomeUnknown("The bank hung up.")

    provider.script(use("pay", amount=5), use("pay", amount=5))
    visit(tools=[pay])
    send(page, "Pay")
    expect(page.locator(".approval")).not_to_contain_text("already")
    button(page, "Approve").click()
    for _ in ("as it streams", "as it is reopened"):
        expect(page.locator(".approval")).to_contain_text("may already have had its effect")
        page.reload()


def test_text_stays_text_and_a_chart_stays_a_picture(page, visit, provider, tmp_path):
    def draw(label: str) -> ToolOutput:
        """Draw a chart."""
        (tmp_path / "chart.svg").write_text(SVG)
        return ToolOutput(label, files=[tmp_path / "chart.svg"])

    requested = []
    page.on("request", lambda request: requested.append(request.url))
    markup = "<img src=pixel onerror=window.ran=true><script>window.ran=true</script> ![a](/pixel)"
    provider.script(Say(markup, [use("draw", label=markup)], thought=markup), markup)
    visit(tools=[draw], options={"title": markup})
    send(page, markup)
    for _ in ("as it streams", "as it is reopened"):
        expect(page.locator(".answer").nth(1)).to_contain_text("<script>window.ran=true</script>")
        expect(page.locator(".files img")).to_have_js_property("naturalWidth", 90)
        assert page.locator("#messages img").count() == 1 and page.evaluate("window.ran") is None
        page.reload()
    page.goto(page.locator(".files img").evaluate("image => image.src"))
    assert page.evaluate("window.ran") is None and not [url for url in requested if "/pixel" in url]


def test_an_answer_runs_in_the_direction_of_its_script(page, visit, provider):
    provider.script("שלום עולם\n\n```\nprint(1)\n```")
    visit()
    send(page, "Hi")
    expect(page.locator(".answer p")).to_have_css("direction", "rtl")
    expect(page.locator(".answer pre")).to_have_css("direction", "ltr")


def test_saved_chats_on_a_phone_in_a_site(page, provider, stack):
    provider.script("| a |\n|-|\n| " + "wide" * 60 + " |\n\n```\n" + "long " * 60 + "\n```", "Lima.")
    chat = app(Agent(provider.model()), user=lambda request: "ada")
    page.set_viewport_size({"width": 340, "height": 640})
    page.goto(stack.enter_context(serving(Starlette(routes=[Mount("/help/chat", chat)]))) + "help/chat")
    send(page, "Something wide")
    expect(page.locator("#usage")).not_to_be_empty()
    button(page, "Saved chats").click()
    button(page, "New chat").click()
    send(page, "Peru?")
    expect(page.locator(".answer")).to_have_text("Lima.")
    button(page, "Saved chats").click()
    page.get_by_role("link", name="Something wide").click()
    expect(page.locator(".answer table")).to_be_visible()
    assert page.evaluate("[document.body, scroller].every(box => box.scrollWidth <= 340)")
    button(page, "Saved chats").click()
    page.get_by_role("link", name="Peru?").hover()
    button(page, "Delete Peru?").click()
    expect(page.locator("#chats a")).to_have_text(["Something wide"])


@pytest.mark.parametrize("cause", ["stopped", "cut"])
def test_a_partial_answer_is_kept_marked_and_continued(page, visit, provider, gate, cause):
    provider.script(Say("1. Tea\n2. Cof", gate=gate if cause == "stopped" else None, finish="length"), "fee")
    visit()
    send(page, "List")
    expect(page.locator(".answer li")).to_have_text(["Tea", "Cof"])
    if cause == "stopped":
        button(page, "Stop").click()
    for _ in ("as it streams", "as it is reopened"):
        expect(page.locator(".partial")).to_be_visible()
        expect(page.locator(".answer li")).to_have_text(["Tea", "Cof"])
        page.reload()
    button(page, "Continue").click()
    expect(page.locator(".answer li")).to_have_text(["Tea", "Coffee"])
    expect(page.locator(".partial")).to_be_hidden()


def test_a_rejected_message_does_not_block_the_next(page, visit, provider):
    provider.default = lambda seen: Status(400, "Filtered.") if "Rude" in str(seen.body) else "Hello."
    visit()
    send(page, "Rude")
    expect(page.get_by_role("alert")).to_contain_text("Filtered.")
    send(page, "Polite")
    expect(page.locator(".answer")).to_have_text("Hello.")
    expect(page.locator(".prompt", has_text="was rejected").locator(".user")).to_have_text("Rude")


def test_a_command_is_shown_whole_and_in_the_order_that_it_runs(page, visit, provider):
    provider.script(use("run_shell", command="echo hi\r# \u2028\u3164; touch x", timeout=9))
    visit(tools=[run_shell])
    send(page, "Go")
    expect(page.locator(".preview span")).to_have_text([r"echo hi\r# \u2028\u3164; touch x", "timeout: 9"])
    expect(page.locator(".preview span").first).to_have_css("unicode-bidi", "bidi-override")


def test_a_handoff_a_review_and_a_block_are_shown(page, visit, provider, tools):
    def guard(prompt):
        if prompt == "Rude":
            raise Blocked("Not here.")

    billing = Agent(provider.model(), tools=tools).as_handoff("billing", "Bills.")
    provider.script(use("billing"), use("pay", amount=500), "Paid.")
    visit(tools=[billing], hooks=Hooks(prompt=guard))
    send(page, "Rude")
    expect(page.locator("#ending")).to_contain_text("Not here.")
    expect(page.locator("#continue")).to_be_hidden()
    expect(box(page)).to_have_value("Rude")
    send(page, "Pay")
    expect(page.locator(".approval")).to_be_visible()
    chat = Agent().chat(open_store().chats()[0].name)
    chat.approve(chat.pending[0], arguments={"amount": 50}, by="dana")
    button(page, "Continue").click()
    for _ in ("live", "reloaded"):
        expect(page.locator(".answer")).to_have_text("Paid.")
        expect(page.locator(".user")).to_have_text(["Pay"])
        expect(page.locator(".gist").last).to_have_text("amount: 50")
        expect(page.locator(".call > .remark")).to_have_text(
            ["The conversation passed to billing.", 'Edited by dana, from {"amount": 500}. Approved by dana.']
        )
        page.reload()
