import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from fakes.provider import PROTOCOLS, Status, use

from treadle import Agent, Compacted, Image, ModelError, Text, UsageError, tool
from treadle.core.errors import Failure
from treadle.secrets import MASK
from treadle.testing import RecordedModel, ReplayMismatch, ScriptedModel, call


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def returning(value):
    return tool(lambda: value, name="look", description="Look.")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "recordings" / "run.json"


def record(path, script, prompt="Go.", **options):
    return Agent(RecordedModel(path, ScriptedModel(script)), **options).run(prompt)


def departure(path, prompt="Go.", **options):
    with pytest.raises(ReplayMismatch) as raised:
        Agent(RecordedModel(path), **options).run(prompt)
    return str(raised.value)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_run_over_http_replays_without_the_server(path, provider, driver, protocol):
    provider.script(["Let me add.", use("add", a=1, b=2)], "It is 3 ☃")
    real = provider.model(protocol)
    recorded = driver.run(Agent(RecordedModel(path, real), tools=[add]), "1 + 2?")
    model = RecordedModel(path, real)
    *events, replayed = driver.stream(Agent(model, tools=[add]), "1 + 2?")
    assert len(provider.requests) == 2
    assert (replayed.messages, replayed.usage) == (recorded.messages, recorded.usage)
    assert [event.text for event in events if isinstance(event, Text)] == ["Let me add.", "It is 3 ☃"]
    assert (model.recording, model.unused) == (False, 0)


def test_a_replay_needs_no_key_or_weights(path):
    record(path, ["Hello."])
    for name in "openai:gpt-5", "local:no/such-model":
        assert Agent(RecordedModel(path, name)).run("Go.").text == "Hello."


def test_the_file_says_each_thing_once(path):
    record(path, [*(call("add", a=n, b=n) for n in range(20)), "Done."], "A question", tools=[add])
    text = path.read_text()
    assert len(json.loads(text)) == 21
    assert text.count("A question") == text.count("Add two numbers.") == 1


def test_no_key_is_recorded_and_the_replay_does_not_need_it(path, provider, monkeypatch):
    given, in_environment, in_settings = "made-up-given", "made-up-in-environment", "made-up-in-settings"
    options = {
        "instructions": f"Use {in_environment} to log in.",
        "tools": [returning({"config": [in_environment]})],
        "settings": {"metadata": {"api_key": in_settings}},
    }
    with monkeypatch.context() as patch:
        patch.setenv("SHOP_TOKEN", in_environment)
        provider.script(use("look"), f"Found {in_environment} and {given}.")
        Agent(RecordedModel(path, provider.model("chat", api_key=given)), **options).run("Go.")
    assert "made-up" not in path.read_text()
    assert Agent(RecordedModel(path), **options).run("Go.").text == f"Found {MASK} and {MASK}."


def test_a_replayed_call_has_its_arguments_though_the_recording_hides_them(path):
    def fetch(url: str) -> None: ...

    urls = ["http://shop/?token=from-the-prompt", "http://shop/?token=abc"]
    script = ScriptedModel([[call("fetch", url=url) for url in urls], "Done."])
    for _ in ("recorded", "replayed"):
        result = Agent(RecordedModel(path, script), tools=[fetch]).run(f"Get {urls[0]} now.")
        assert [made.arguments["url"] for made in result.calls] == urls
    assert "from-the-prompt" not in path.read_text()


def test_a_changed_result_is_shown_at_the_first_request_that_has_it(path):
    record(path, [call("look"), "Done."], tools=[returning("one\ntwo\nthree")])
    message = departure(path, tools=[returning("one\n2\nthree")])
    assert message.startswith("Request 2 departs")
    assert "In message 3:\n  results:\n    one\n-   two\n+   2\n    three\n" in message


@pytest.mark.parametrize(
    ("change", "shown"),
    [
        ({"prompt": "Stop."}, "- user: Go.\n+ user: Stop."),
        ({"prompt": "Go. "}, "+ user: 'Go. '"),
        ({"prompt": ["Go.", Image(b"GIF89a")]}, "image: image/gif"),
        ({"instructions": "Be kind."}, "In instructions:\n- Be brief.\n+ Be kind."),
        ({"tools": [tool(add, description="Sum.")]}, "- description: Add two numbers.\n+ description: Sum."),
        ({"settings": {"temperature": 1}}, '+ {"temperature": 1}'),
    ],
)
def test_each_part_of_a_request_is_compared(path, change, shown):
    options = {"instructions": "Be brief.", "tools": [add]}
    record(path, ["Hello."], **options)
    assert shown in departure(path, **options | change)


def test_a_small_change_in_a_long_line_is_in_view(path):
    record(path, ["Hello."], "word " * 2000 + "apple")
    message = departure(path, "word " * 2000 + "pear")
    assert "apple" in message and "pear" in message and len(message) < 700


def test_a_request_past_the_end(path):
    record(path, ["Hello."])
    chat = Agent(RecordedModel(path)).chat()
    chat.run("Go.")
    with pytest.raises(ReplayMismatch, match=r"(?s)Request 2 comes after the end.*user: More"):
        chat.run("More")


def test_text_that_varies_can_be_ignored(path):
    for time, real in ("10:15", ScriptedModel([call("look"), "Late."])), ("23:59", None):
        model = RecordedModel(path, real, ignore=r"\d\d:\d\d")
        assert Agent(model, tools=[returning(f"It is {time}")]).run("Go.").text == "Late."


def test_runs_side_by_side_replay_in_any_order(path):
    prompts = [f"Question {n}" for n in range(8)]
    real = ScriptedModel([lambda request: request.messages[0].text.upper()] * 8)
    for model, order in (real, prompts), (None, prompts[::-1]):
        agent = Agent(RecordedModel(path, model))
        with ThreadPoolExecutor(4) as pool:
            assert [result.text for result in pool.map(agent.run, order)] == [each.upper() for each in order]


def test_compaction_and_overflow_replay_at_the_same_points(path):
    overflows = [Failure("overflow", "Too long.", window=2000)]

    def reply(request):
        return overflows.pop() if len(request.messages) > 8 and overflows else "Noted."

    def talk(model):
        chat = Agent(model).chat()
        events = [event for n in range(12) for event in chat.stream(f"Fact {n}. " + "word " * 200)]
        return [event for event in events if isinstance(event, Compacted)]

    recorded = talk(RecordedModel(path, ScriptedModel([reply] * 50, window=8000)))
    assert not overflows and len(recorded) > 1
    assert talk(RecordedModel(path)) == recorded


def test_a_window_that_the_real_model_learns_is_kept(path):
    def learn(request):
        real.window = 4096
        return call("add", a=1, b=2)

    real = ScriptedModel([learn, "Done."])
    Agent(RecordedModel(path, real), tools=[add]).run("Go.")
    assert [entry["model"]["window"] for entry in json.loads(path.read_text())] == [None, 4096]


def test_a_failed_recording_leaves_the_old_one(path, provider, monkeypatch):
    record(path, ["Old."])
    monkeypatch.setenv("TREADLE_RECORD", "1")
    provider.script(Status(401, "Bad key"), "New.")
    with pytest.raises(ModelError):
        Agent(RecordedModel(path, provider.model("chat"))).run("Go.")
    assert "Old." in path.read_text()
    Agent(RecordedModel(path, provider.model("chat"))).run("Go.")
    assert [entry["outcome"]["reply"] for entry in json.loads(path.read_text())] == [[{"text": "New."}]]


def test_a_missing_or_damaged_recording(path, monkeypatch):
    with pytest.raises(UsageError, match="Name a model"):
        RecordedModel(path)
    monkeypatch.setenv("TREADLE_RECORD", "0")
    with pytest.raises(UsageError, match="switched off"):
        RecordedModel(path, "local")
    path.parent.mkdir()
    for text in "<<<<<<< HEAD", '{"a": 1}', '[{"request": {"messages": []}, "outcome": {}}]':
        path.write_text(text)
        with pytest.raises(UsageError, match="is not a recording"):
            RecordedModel(path, "local")
