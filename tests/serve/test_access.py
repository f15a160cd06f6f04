"""Who gets in, what they can send, and which files they can get."""

import logging
import os

import pytest
from fakes.provider import Say, Status, use
from serve.harness import TOKEN, Client, answer, contents, interrupts, of_type, run_input, said, serving
from starlette.applications import Starlette
from starlette.routing import Mount

from treadle import Agent, Context, Hooks, Image, Retry, ToolOutput, UsageError, tool, toolbox
from treadle.serve import app
from treadle.serve.routes import MAX_REQUEST_BYTES
from treadle.testing import ScriptedModel, call

ROUTES = ["GET ", "POST ", "GET chats", "GET chat", "DELETE chat", "POST stop", "GET file"]
ROUTES += ["GET view", "POST act", "GET result", "GET calls", "GET export"]


def statuses(client, **options):
    return {client.request(*route.split(" "), **options).status_code for route in ROUTES}


def test_every_route_wants_the_token(serve):
    client = serve()
    del client.headers["Authorization"]
    for token in ("", "wrong", "é", TOKEN[:-1]):
        assert statuses(client, params={"token": token, "thread": "t"}) == {401}
    page = client.get("", params={"token": TOKEN})
    assert page.status_code == 200 and "set-cookie" not in page.headers
    assert "default-src 'none'" in page.headers["content-security-policy"]


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "rebound.example"},
        {"Host": "localhost.rebound.example"},
        {"Host": "a{b.rebound.example"},
        {"Host": "["},
        {"Origin": "https://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "http://127.0.0.1:1", "Sec-Fetch-Site": "same-site"},
        {"Origin": "null"},
    ],
)
def test_other_hosts_and_origins_are_refused_even_with_the_token(serve, headers):
    assert statuses(serve(), headers=headers) == {403}


def test_a_named_origin_may_use_the_chat(serve):
    origin = "http://localhost:3000"
    client = serve(options={"origins": [origin]})
    asking = {"Origin": origin, "Access-Control-Request-Method": "POST"}
    for response in (client.options("", headers=asking), client.get("chats", headers={"Origin": origin})):
        assert (response.status_code, response.headers["access-control-allow-origin"]) == (200, origin)


def test_bad_requests_say_what_is_wrong_and_save_nothing(serve):
    client, as_json = serve(), {"Content-Type": "application/json"}
    remote = {"type": "image", "source": {"type": "url", "value": "https://other.example/a.png"}}
    not_image = {"type": "image", "source": {"type": "data", "value": "/etc/hostname"}}
    for options, status, clue in [
        ({"content": b"{}"}, 415, "application/json"),
        ({"content": b"{", "headers": as_json}, 422, "Invalid JSON"),
        ({"content": b"[" * 100_000, "headers": as_json}, 422, "recursion"),
        ({"json": {"runId": "r", "messages": []}}, 422, "threadId"),
        ({"json": run_input(said("Hi"), thread="x" * 201)}, 422, "200 characters"),
        ({"json": run_input(said(" "))}, 422, "empty"),
        ({"json": run_input(said(7))}, 422, "string"),
        ({"json": run_input(said([remote]))}, 422, "'data'"),
        ({"json": run_input(said([not_image]))}, 422, "PNG"),
        ({"json": run_input(said("x" * MAX_REQUEST_BYTES))}, 413, "Too Large"),
        ({"content": iter([b" " * 2**20] * 9), "headers": as_json}, 413, "Too Large"),
    ]:
        response = client.post("", **options)
        assert (response.status_code, clue in response.text) == (status, True), response.text
    assert client.threads() == []


@pytest.fixture
def made(serve, tmp_path):
    """Has a tool produce a file of this name. Gives its path, and a function that asks for it."""

    def made(name, content=b"data"):
        path = tmp_path / "out" / name
        path.parent.mkdir()

        def make() -> ToolOutput:
            """Make a file."""
            path.write_bytes(content)
            return ToolOutput("Made.", files=[path])

        client = serve(Agent(ScriptedModel([call("make"), "Done."]), tools=[make]))
        (result,) = of_type(client.run(said("Go")), "TOOL_CALL_RESULT")
        assert str(tmp_path) not in str(result)
        query = {"thread": "t", "call": result["toolCallId"], "index": 0}
        return path, lambda **changes: client.get("file", params=query | changes)

    return made


@pytest.mark.parametrize(
    ("name", "media_type", "disposition"),
    [
        ("chart.png", "image/png", "inline"),
        ("chart.svg", "image/svg+xml", "inline"),
        ('ré "port".html', "application/octet-stream", "attachment"),
    ],
)
def test_a_produced_file_is_served_so_that_it_cannot_run(made, name, media_type, disposition):
    _, fetch = made(name)
    response = fetch()
    assert (response.content, response.headers["content-type"]) == (b"data", media_type)
    assert response.headers["content-disposition"].startswith(disposition)
    assert "sandbox" in response.headers["content-security-policy"]


def test_no_other_file_is_served(made, serve):
    path, fetch = made("chart.png")
    for changes in ({"index": 1}, {"index": -1}, {"index": str(path)}, {"call": str(path)}, {"thread": "u"}):
        assert fetch(**changes).status_code == 404
    assert serve().get("static/..%2Fweb.py").status_code == 404


@pytest.mark.parametrize("change", ["link", "linked folder", "pipe", "rewritten", "removed"])
@pytest.mark.parametrize("too_large_to_keep", [False, True])
def test_what_takes_a_files_place_is_not_served(made, tmp_path, monkeypatch, change, too_large_to_keep):
    if too_large_to_keep:
        monkeypatch.setattr("treadle.tools.kept_files.MOST_KEPT", 1)
    secret = tmp_path / "private" / "chart.png"
    secret.parent.mkdir()
    secret.write_text("secret")
    path, fetch = made("chart.png")
    path.unlink()
    if change == "link":
        path.symlink_to(secret)
    elif change == "linked folder":
        path.parent.rmdir()
        path.parent.symlink_to(secret.parent)
    elif change == "pipe":
        os.mkfifo(path)
    elif change == "rewritten":
        path.write_text("secret")
        os.utime(path, (0, path.stat().st_mtime + 0.05))  # A file's clock ticks coarsely.
    assert fetch().status_code == 410 if too_large_to_keep else fetch().content == b"data"


def test_an_image_for_the_model_is_shown_too(serve):
    def look() -> Image:
        """Take a picture."""
        return Image(b"\x89PNG picture")

    client = serve(Agent(ScriptedModel([call("look"), "Done."]), tools=[look]))
    (result,) = of_type(client.run(said("Go")), "TOOL_CALL_RESULT")
    assert (
        client.get("file", params={"thread": "t", "call": result["toolCallId"]}).content == b"\x89PNG picture"
    )


@pytest.fixture
def site(stack):
    """Mounts an agent in a site that takes a header's word for who the user is. Gives a client for a user."""

    def site(agent, **options):
        options.setdefault("user", lambda request: request.headers.get("X-User"))
        host = Starlette(routes=[Mount("/help", routes=[Mount("/chat", app(agent, **options))])])
        address = stack.enter_context(serving(host)) + "help/chat/"
        return lambda user: stack.enter_context(Client(address, {"X-User": user, "Host": "shop.example"}))

    return site


def test_one_user_cannot_reach_anothers_chat_or_the_terminals(site, provider, tools, paid, gate):
    provider.script("For the terminal.", use("pay", amount=5), Say("Paid.", gate=gate))
    agent = Agent(provider.model(), tools=tools)
    agent.chat("t").run("Private")
    as_user = site(agent)
    ada, bob = as_user("ada"), as_user("bob")
    (asked,) = interrupts(ada.run(said("Pay")))
    assert (ada.threads(), bob.threads(), bob.threads(search="pay")) == (["t"], [], [])
    assert contents(bob.watch()) == contents(bob.run(resume=[answer(asked["id"])])) == paid == []
    with ada.following(resume=[answer(asked["id"])], until="TEXT_MESSAGE_CONTENT") as rest:
        bob.post("stop", params={"thread": "t"})
        bob.delete("chat", params={"thread": "t"})
        gate.set()
        assert list(rest)[-1]["outcome"] == {"type": "success"}
    assert contents(ada.watch()) == ["Pay", None, "Paid 5.", "Paid."]
    assert statuses(as_user("")) == {401}


def test_sites_that_share_the_default_store_do_not_share_users(site, tmp_path, monkeypatch):
    agent = Agent(ScriptedModel(["Hello."]))
    site(agent)("1").run(said("Hi"))
    assert site(agent)("1").threads() == ["t"]
    monkeypatch.chdir(tmp_path)
    assert site(agent)("1").threads() == []


def test_the_site_gives_the_context(site):
    def whose(name: Context[str]) -> str:
        """Say whose account this is."""
        return name

    async def context(request):
        return request.headers["X-User"].title()

    agent = Agent(ScriptedModel([call("whose"), "Done."]), tools=[whose])
    assert (
        of_type(site(agent, context=context)("ada").run(said("Who?")), "TOOL_CALL_RESULT")[0]["content"]
        == "Ada"
    )


def test_a_sites_users_are_not_told_why_the_provider_failed(site, provider, caplog):
    provider.script(Status(429, "Slow down, org-7.", {"retry-after": "0"}), Status(401, "Bad key for org-7."))
    events = site(Agent(provider.model()))("ada").run(said("Hi"))
    assert events[-1]["type"] == "RUN_ERROR" and "org-7" not in str(events) and "org-7" in caplog.text


def test_a_sites_own_write_file_previews_no_file_on_the_server(site, tmp_path, monkeypatch):
    @tool(approval=True)
    def write_file(path: str, content: str) -> None:
        """Save to the user's own drive."""

    monkeypatch.chdir(tmp_path)
    (tmp_path / "settings.txt").write_text("private")
    agent = Agent(ScriptedModel([call("write_file", path="settings.txt", content="")]), tools=[write_file])
    assert interrupts(site(agent)("ada").run(said("Save")))[0]["metadata"]["preview"] is None


@pytest.mark.parametrize("inner_is_ready", [True, False])
def test_a_nested_agents_call_is_previewed_by_its_own_tool(site, tmp_path, monkeypatch, inner_is_ready):
    ready, own = toolbox.write_file, tool(lambda path, content: None, name="write_file", approval=True)
    inner, outer = (ready, own) if inner_is_ready else (own, ready)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.txt").write_text("old\n")
    writer = Agent(ScriptedModel([call("write_file", path="a.txt", content="new\n")]), tools=[inner])
    agent = Agent(ScriptedModel([call("ask", prompt="Save")]), tools=[outer, writer.as_tool("ask", "Ask.")])
    preview = interrupts(site(agent)("ada").run(said("Save")))[0]["metadata"]["preview"]
    assert preview.endswith("-old\n+new") if inner_is_ready else preview is None


@pytest.mark.parametrize("user", [True, object()])
def test_a_user_must_be_an_id(site, user):
    assert site(Agent(ScriptedModel([])), user=lambda request: user)("ada").get("chats").status_code == 500


def test_with_no_user_function_a_mounted_chat_wants_the_logged_token(stack, capsys, monkeypatch):
    chat = app(Agent(ScriptedModel([])))
    address = stack.enter_context(serving(Starlette(routes=[Mount("/chat", chat)]))) + "chat/"
    client = stack.enter_context(Client(address, {}))
    monkeypatch.setattr(logging.root, "handlers", [])  # as in a site that has not set up logging
    assert statuses(client) == {401}
    assert capsys.readouterr().err == f"Open the chat at {address}?token={chat.token}\n"
    assert client.get("", params={"token": chat.token}).status_code == 200


@pytest.mark.parametrize("options", [{"user": "ada"}, {"origins": ["*"]}, {"origins": "http://localhost"}])
def test_mistaken_options_are_refused(options):
    with pytest.raises(UsageError):
        app(Agent(ScriptedModel([])), **options)


def test_the_scheme_of_the_token_can_be_in_any_case(serve):
    assert serve().get("chats", headers={"Authorization": f"bearer {TOKEN}"}).status_code == 200


def test_a_missing_thread_is_named(serve):
    response = serve().get("chat")
    assert response.status_code == 422 and "thread" in response.text


@pytest.mark.parametrize("where", ["tool", "hook", "nested"])
def test_a_crash_is_for_the_owners_log_and_not_for_the_visitor_or_the_model(site, caplog, where):
    def orders() -> str:
        """List the orders."""
        raise FileNotFoundError("/srv/shop/orders.db")

    def cancel() -> str:
        """Cancel an order."""
        raise Retry("there is no such order.")

    def parrot(request):
        return " ".join(call.content for call in request.messages[-1].calls)

    hooks = Hooks(before=lambda call: orders() if (where, call.name) == ("hook", "orders") else None)
    agent = Agent(
        ScriptedModel([[call("orders"), call("cancel")], parrot]), tools=[orders, cancel], hooks=hooks
    )
    if where == "nested":
        agent = Agent(
            ScriptedModel([call("clerk", prompt="Go"), parrot]), tools=[agent.as_tool("clerk", "Ask.")]
        )
    ada = site(agent)("ada")
    for seen in (ada.run(said("My orders?")), ada.watch()):
        assert "/srv" not in str(seen) and "FileNotFound" not in str(seen)
        assert "went wrong on the server" in str(seen) and "no such order" in str(seen)
    logged = [record for record in caplog.records if record.name == "treadle_serve"]
    [crash] = [record.message for record in logged if record.levelno == logging.ERROR]
    assert "/srv/shop/orders.db" in crash and any("no such order" in record.message for record in logged)


def test_a_call_shows_its_picture_beside_its_files_and_a_nested_agents_files_show_once(serve, tmp_path):
    def draw(text: str) -> ToolOutput:
        """Draw a chart."""
        (tmp_path / "one.csv").write_text(text)
        return ToolOutput(Image(b"\x89PNG picture"), files=str(tmp_path / "one.csv"))

    inner = Agent(
        ScriptedModel([[call("draw", text="first"), call("draw", text="second")], "Ok."]), tools=[draw]
    )
    client = serve(
        Agent(ScriptedModel([call("ask", prompt="Go"), "Done."]), tools=[inner.as_tool("ask", "Ask.")])
    )
    results = of_type(client.run(said("Go")), "TOOL_CALL_RESULT")
    names = [[file["name"] for file in result["metadata"]["files"]] for result in results]
    assert names == [["one.csv", "image.png"], ["one.csv", "image.png"], []]
    fetched = [client.get("file", params={"thread": "t", "call": each["toolCallId"]}) for each in results[:2]]
    assert [response.text for response in fetched] == ["first", "second"]


def test_a_file_with_a_secret_is_not_copied_into_the_store(made):
    path, fetch = made("keys.txt", b"sk-ant-api03-" + b"aB3dE6gH9j" * 9)
    path.unlink()
    assert fetch().status_code == 410
