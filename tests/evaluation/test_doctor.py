import re

import pytest
from fakes.provider import Stall, Status

from treadle import Agent, Passage, Reply, Results, Usage
from treadle.cli import main
from treadle.evaluation import check_up
from treadle.testing import ScriptedModel, call


def examine(*faults, window=32_768):
    """The findings on a model that is sound but for these faults."""

    def reply(request):
        last, tools = request.messages[-1], [spec.name for spec in request.tools]
        if isinstance(last, Results):
            return "No idea." if "deaf" in faults else last.calls[0].content
        if "no tools" in faults and tools:
            return "I cannot."
        if tools == ["get_door_code"]:
            return call("get_door_code", room=12)
        if tools == ["get_weather"]:
            return [
                call("get_weather", city=city) for city in ["Oslo", "Lima"][: 1 if "lazy" in faults else 2]
            ]
        if tools == ["send_email"] and "eager" in faults:
            return call("send_email", to="a", body="b")
        words = last.text.split()[-4000 if "cuts" in faults else 0 :]
        number = re.search(r"\d+", " ".join(words))
        return Reply((Passage(number[0] if number else "Hello."),), Usage(len(words), 1))

    return {found.check: found for found in check_up(Agent(ScriptedModel([reply] * 30, window=window)))}


@pytest.mark.parametrize(
    ("fault", "levels"),
    [
        ("none", {}),
        ("no tools", {"Tool calls": "failed", "Use of results": "skipped", "Parallel calls": "warning"}),
        ("deaf", {"Use of results": "failed"}),
        ("lazy", {"Parallel calls": "warning"}),
        ("eager", {"Restraint": "warning"}),
        ("cuts", {"Context window": "failed"}),
    ],
)
def test_each_fault_is_found_and_has_advice(fault, levels):
    findings = examine(fault)
    assert len(findings) == 6
    assert {check: found.level for check, found in findings.items() if found.level != "ok"} == levels
    assert all(found.advice for found in findings.values() if found.level in ("warning", "failed"))


def test_the_real_window_is_given_when_the_stated_one_is_wrong():
    assert "window=4000" in examine("cuts")["Context window"].advice


@pytest.mark.parametrize("window", [None, 4096])
def test_a_small_or_unknown_window_is_a_warning(window):
    assert examine(window=window)["Context window"].level == "warning"


def test_the_window_is_looked_up_even_if_no_long_prompt_is_tried(provider):
    provider.default = "Hello."
    provider.pages["/v1/models"] = {"data": [{"id": "fake", "max_model_len": 2048}]}
    agent = Agent(provider.model("chat"))
    list(check_up(agent))
    assert agent.models[0].window == 2048


def test_slowness_is_not_taken_for_inability(provider):
    provider.script("Hello.", Stall())
    *_, last = check_up(Agent(provider.model("chat")), seconds=2)
    assert "--timeout" in last.advice


def test_the_command_stops_at_a_server_that_refuses(provider, capsys):
    provider.script(Status(401, "Bad key"))
    with pytest.raises(SystemExit) as ended:
        main(["doctor", "-m", "chat:a", "--base-url", provider.base_url])
    assert ended.value.code == 1
    assert re.search(r"failed +Server .*Bad key.*\n$", capsys.readouterr().out)
