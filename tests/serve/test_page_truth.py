"""The log is the one truth in every tab, and nothing in the browser outlives its user or its chat."""

import signal
import threading

import pytest
from fakes.provider import Say, Status, use
from playwright.sync_api import expect
from serve.browsing import IN_CHROMIUM, PHONE, box, button, idle, send, states, talk
from serve.harness import TOKEN, command, said, serving, until

from treadle import Agent, OutcomeUnknown, Retry, tool
from treadle.serve import app
from treadle.toolbox import run_shell

pytestmark = IN_CHROMIUM


def kept(page):
    return page.evaluate("JSON.stringify([sessionStorage, localStorage])")


def card(page, amount):
    return page.locator(".approval", has_text=f"amount: {amount}")


def second_tab(page):
    tab = page.context.new_page()
    tab.goto(page.url)
    return tab


def test_nothing_passes_to_the_next_person_who_signs_in(page, provider, stack, gate):
    signed_in = ["ada"]
    provider.script(Say("Half", gate=gate))
    address = stack.enter_context(serving(app(Agent(provider.model()), user=lambda request: signed_in[-1])))
    page.goto(address)
    send(page, "Private one")
    expect(page.locator(".answer")).to_have_text("Half")
    page.route("**/act?*", lambda route: route.abort())
    send(page, "Private two")
    box(page).fill("Private three")
    page.goto(address + "static/icon.svg")
    assert "Private two" in kept(page) and "Private three" in kept(page) and "Private one" not in kept(page)
    signed_in.append("bob")
    page.unroute_all()
    page.go_back()
    expect(page.locator("#welcome")).to_be_visible()
    expect(box(page)).to_have_value("")
    assert "Private" not in kept(page) + page.content() and len(provider.requests) == 1


def test_a_tab_that_was_left_open_is_cleared_and_cannot_act_as_the_next_person(page, provider, stack):
    signed_in = ["ada"]
    provider.script("Hello.")
    page.goto(stack.enter_context(serving(app(Agent(provider.model()), user=lambda request: signed_in[-1]))))
    send(page, "Private")
    idle(page)
    signed_in.append("bob")
    send(page, "Private too")
    expect(page.get_by_role("alert")).to_contain_text("Somebody else has signed in")
    expect(box(page)).to_have_value("")
    assert "Private" not in kept(page) + page.content() and len(provider.requests) == 1


def test_back_does_not_revive_a_deleted_chat(page, visit, provider, gate):
    provider.script(use("add", a=1, b=2), Say("Half", gate=gate))
    client = visit()
    send(page, "Add")
    expect(page.locator(".answer")).to_have_text("Half")
    box(page).fill("A draft")
    button(page, "New chat").click()
    page.get_by_role("link", name="Add").hover()
    button(page, "Delete Add").click()
    expect(page.locator("#chats a")).to_have_count(0)
    page.go_back()
    expect(page.locator("#problem")).to_contain_text("has been deleted")
    page.reload()
    expect(page.locator("#welcome")).to_be_visible()
    assert client.threads() == [] and len(provider.requests) == 2 and "A draft" not in kept(page)


def test_two_tabs_show_the_same(page, visit, provider, gate):
    provider.script("One.", Say("Two.", gate=gate), "Three.")
    client = visit()
    send(page, "First")
    idle(page)
    other = second_tab(page)
    send(page, "Second")
    expect(talk(other)).to_have_text(["First", "One.", "Second", "Two."])
    send(other, "Third")
    expect(page.locator(".prompt").last).to_contain_text("Queued")
    gate.set()
    for tab in (page, other):
        expect(talk(tab)).to_have_text(["First", "One.", "Second", "Two.", "Third", "Three."])
    button(page, "Rename").click()
    page.get_by_label("Title").fill("Counting")
    page.keyboard.press("Enter")
    expect(other.locator("h1, #chats a")).to_have_text(["Counting", "Counting"])
    client.delete("chat", params={"thread": client.threads()[0]})
    for tab in (page, other):
        expect(tab.locator(".user, #chats a")).to_have_count(0)


def test_a_first_message_sent_offline_outlasts_a_change_of_chat(page, visit, provider):
    provider.script("Arrived.")
    visit()
    page.context.set_offline(True)
    send(page, "Sent offline")
    expect(page.locator(".prompt")).to_contain_text("Not sent yet")
    button(page, "New chat").click()
    expect(page.locator("#chats a")).to_have_text(["Sent offline"])
    page.context.set_offline(False)
    until(lambda: provider.requests)
    page.get_by_role("link", name="Sent offline").click()
    expect(talk(page)).to_have_text(["Sent offline", "Arrived."])


def test_a_double_click_does_one_thing(page, visit, provider, gate):
    provider.script(Say("Hm.", [use("pay", amount=5)], gate=gate), use("pay", amount=7))
    visit()

    def click_twice(name, meanwhile):
        button(page, name).click()
        meanwhile()
        page.mouse.down(click_count=2)
        page.mouse.up(click_count=2)

    box(page).fill("Pay")
    click_twice("Send", expect(page.locator(".answer")).to_be_visible)
    gate.set()
    click_twice("Deny", lambda: card(page, 7).locator(".deny").hover())
    page.reload()
    expect(states(page)).to_have_text(["Denied", "Waiting for approval"])


def test_closing_the_list_on_a_phone_presses_nothing_beneath(new_page, visit, provider):
    phone = new_page(**PHONE)
    visit(phone)
    box(phone).fill("A draft")
    beneath = button(phone, "Send").bounding_box()
    button(phone, "Saved chats").tap()
    phone.touchscreen.tap(beneath["x"] + 30, beneath["y"] + 20)
    expect(phone.locator("#sidebar")).to_be_hidden()
    expect(box(phone)).to_have_value("A draft")
    assert provider.requests == []


def test_approvals_are_answered_in_any_order_and_keep_their_reasons(page, visit, provider, paid):
    provider.script([use("pay", amount=amount) for amount in (1, 2, 3, 4)], "Done.")
    visit()
    send(page, "Pay")
    expect(page.locator("#announcer")).to_have_text("4 calls are waiting for your approval.")
    card(page, 1).get_by_role("textbox").fill("Too little")
    card(page, 4).locator(".approve").click()
    expect(states(page)).to_have_text(["Waiting for approval"] * 3 + ["Approved and queued"])
    card(page, 1).locator(".deny").click()
    expect(page.locator("#count")).to_contain_text("2 calls")
    button(page, "Approve all").click()
    expect(states(page)).to_have_text(["Denied", "Done", "Done", "Done"])
    idle(page)
    assert paid == [2, 3, 4] and "Too little" in provider.requests[-1].results[0]


def test_a_new_message_does_not_drop_what_was_approved(page, visit, provider, paid):
    provider.script([use("pay", amount=1), use("pay", amount=2)], "Fine.")
    visit()
    send(page, "Pay")
    card(page, 2).locator(".approve").click()
    expect(page.locator("#approved-ones")).to_be_visible()
    send(page, "Skip the first")
    expect(talk(page)).to_have_text(["Pay", "Skip the first", "Fine."])
    expect(states(page)).to_have_text(["Denied", "Done"])
    assert paid == [2]


def test_a_call_can_be_decided_while_another_runs_and_a_late_denial_is_told_so(page, visit, provider):
    go, paid, late = threading.Event(), [], []

    @tool(approval=True)
    def pay(amount: int) -> None:
        """Pay a bill."""
        go.wait(30)
        paid.append(amount)

    provider.script([use("pay", amount=1), use("pay", amount=2)], "Done.")
    visit(tools=[pay])
    send(page, "Pay")
    card(page, 1).locator(".approve").click()
    expect(states(page)).to_have_text(["Running", "Waiting for approval"])
    other = second_tab(page)
    other.route("**/act?*", lambda route: late.append(route))
    card(other, 2).locator(".deny").click()
    card(page, 2).locator(".approve").click()
    expect(states(other)).to_have_text(["Running", "Approved and queued"])
    late[0].continue_()
    expect(other.locator("#problem")).to_contain_text("too late")
    go.set()
    idle(page)
    assert paid == [1, 2]


def test_each_way_of_failing_has_its_own_words(page, visit, provider):
    def act(how: str) -> None:
        """Do something."""
        raise {"no": Retry, "lost": OutcomeUnknown}[how]("It went wrong.")

    provider.script([use("act", how="no"), use("act", how="lost"), use("run_shell", command="exit 1")], "Oh.")
    visit(tools=[act, run_shell], approve=True)
    send(page, "Go")
    for _ in ("live", "reloaded"):
        expect(states(page)).to_have_text(["Failed", "Failed, outcome unknown", "Failed: Exit code 1"])
        page.reload()


def test_a_failure_keeps_its_reason_and_its_advice_stays_out_of_the_way(page, visit, provider):
    provider.script(Status(401, "Bad key."))
    visit()
    send(page, "Hi")
    for _ in ("live", "reloaded"):
        expect(page.get_by_role("alert")).to_contain_text("set-up")
        assert "api_key" not in page.get_by_role("alert").inner_text()
        page.locator("#notice summary").click()
        expect(page.locator("#notice pre")).to_contain_text("Bad key")
        page.reload()


@pytest.mark.parametrize(("how", "words"), [(signal.SIGKILL, "server stopped"), (signal.SIGINT, "shut down")])
def test_a_command_that_ended_with_the_server_says_so(page, provider, tmp_path, how, words):
    calls = [
        use("run_shell", command="echo x >> ran; echo began; sleep 60"),
        use("run_shell", command="true"),
    ]
    provider.script(calls, "I will check.")
    options = ("-m", "chat:fake", "--base-url", provider.base_url, "--tools", "shell", "--yes", "--port")
    with command(*options, 0, cwd=tmp_path, TREADLE_SERVE_TOKEN=TOKEN) as (process, address):
        page.goto(address)
        send(page, "Go")
        expect(page.locator(".output").first).to_have_text("began")
        expect(states(page)).to_have_text(["Running", "Queued"])
        process.send_signal(how)
        process.wait()
    with command(*options, page.evaluate("location.port"), cwd=tmp_path, TREADLE_SERVE_TOKEN=TOKEN):
        expect(page.locator("#status")).to_be_empty()
        expect(states(page)).to_have_text(["Cut off, outcome unknown", "Queued"])
        expect(page.get_by_role("alert")).to_contain_text(words)
        expect(page.get_by_role("alert")).to_contain_text("Continue does not run it again")
        button(page, "Continue").click()
        idle(page)
        expect(states(page)).to_have_text(["Cut off, outcome unknown", "Done"])
    assert (tmp_path / "ran").read_text() == "x\n"


def test_a_run_in_another_process_is_followed_and_not_taken_for_a_crash(page, visit, serve, provider, gate):
    provider.script(Say("Half", gate=gate))
    with serve().following(said("Hi"), until="TEXT_MESSAGE_CONTENT"):
        visit()
        page.get_by_role("link", name="Hi").click()
        expect(page.get_by_role("status")).to_have_text("Working…")
        page.get_by_label("Search chats").fill("nothing")
        expect(page.locator("#no-chats")).to_have_text("No chat matches.")
        expect(page.locator("h1")).to_have_text("Hi")
        gate.set()
        expect(talk(page)).to_have_text(["Hi", "Half"])


def test_more_windows_than_a_browser_has_connections_all_follow_and_act(page, visit, provider, gate):
    provider.script(Say("Half", gate=gate), "Whole.")
    visit()
    send(page, "Hi")
    expect(talk(page)).to_have_text(["Hi", "Half"])
    windows = [page, *(second_tab(page) for _ in range(7))]
    for window in windows:
        expect(talk(window)).to_have_text(["Hi", "Half"])
    button(page, "Stop").click()
    expect(button(windows[1], "Continue")).to_be_visible()
    send(windows[1], "Again")
    for window in windows:
        expect(talk(window)).to_have_text(["Hi", "Half", "Again", "Whole."])


def test_tabs_that_are_opened_in_the_background_hold_no_connection(page, visit, provider, gate):
    provider.script(Say("Half", gate=gate))
    visit()
    send(page, "Hi")
    expect(talk(page)).to_have_text(["Hi", "Half"])
    for _ in range(7):  # A browser has six for each site.
        tab = page.context.new_page()
        tab.add_init_script("Object.defineProperty(document, 'hidden', { value: true })")
        tab.goto(page.url)
        expect(tab).to_have_title("Hi · Treadle")
    button(page, "Stop").click()
    expect(button(page, "Continue")).to_be_visible()
