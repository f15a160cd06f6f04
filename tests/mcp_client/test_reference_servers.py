"""Against the official servers, and one built on the official package."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
from mcp_client.servers import MODERN, everything_over, free_port, listening, reference, use, wait_until

from treadle import Agent
from treadle.mcp import MCP
from treadle.testing import ScriptedModel, call

SLOW = pytest.mark.slow


@pytest.fixture(scope="module", params=["stdio", "streamableHttp", pytest.param("sse", marks=SLOW)])
def everything(request):
    if request.param == "stdio":
        with MCP(reference("everything"), trusted=True) as server:
            yield server
        return
    path = "/sse" if request.param == "sse" else "/mcp"
    with everything_over(request.param, free_port()) as url, MCP(url + path, trusted=True) as server:
        yield server


def test_text_under_both_drivers(everything, driver):
    model = ScriptedModel([[call("get-sum", a=2, b=3), call("echo", message="£ ☃")], "Done."])
    result = driver.run(Agent(model, tools=[everything]), "Go.")
    assert [done.content for done in result.calls] == ["The sum of 2 and 3 is 5.", "Echo: £ ☃"]


def test_an_image_reaches_the_model(everything):
    done = use(everything, "get-tiny-image")
    assert [image.media_type for image in done.images] == ["image/png"]
    assert "MCP logo" in done.content


def test_structured_content_is_given_once(everything):
    done = use(everything, "get-structured-content", location="Chicago")
    assert json.loads(done.content).keys() == {"temperature", "conditions", "humidity"}


def test_resources_and_links_become_text(everything):
    assert use(everything, "get-resource-links", count=2).content.count("[Link to ") == 2
    for kind in "Text", "Blob":
        done = use(everything, "get-resource-reference", resourceType=kind, resourceId=1)
        assert "Resource 1: This is a" in done.content


def test_arguments_are_checked_before_they_are_sent(everything):
    done = use(everything, "get-sum", a="two", b=3)
    assert done.error and "MCP" not in done.content


def test_the_list_is_the_same_object_while_nothing_changes(everything):
    before = everything.tools()
    use(everything, "echo", message="hello")
    assert everything.tools() is before


def test_a_child_gets_only_the_keys_that_it_is_given(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "made-up-for-this-test")
    with MCP(reference("everything"), trusted=True, env={"COLOUR": "teal"}) as server:
        env = json.loads(use(server, "get-env").content)
    assert env["COLOUR"] == "teal"
    assert "PATH" in env and "OPENAI_API_KEY" not in env


def test_the_filesystem_server_writes_only_once_approved(tmp_path):
    note = tmp_path / "note.txt"
    script = [
        call("write_file", path=str(note), content="a\nb"),
        [call("read_text_file", path=str(note)), call("read_text_file", path=str(tmp_path / "none"))],
        "Done.",
    ]
    with MCP([*reference("filesystem"), tmp_path]) as server:
        chat = Agent(ScriptedModel(script), tools=[server]).chat()
        assert chat.run("Go.").stop_reason == "approval"
        assert not note.exists()
        while chat.pending:
            chat.approve(chat.pending[0])
            result = chat.resume()
    _, read, missing = result.calls
    assert note.read_text() == read.content == "a\nb"
    assert "ENOENT" in missing.error


@SLOW
def test_the_time_server():
    pytest.importorskip("mcp_server_time")
    with MCP([sys.executable, "-m", "mcp_server_time", "--local-timezone=UTC"], trusted=True) as server:
        assert server.name == "time"
        done = use(server, "convert_time", source_timezone="UTC", time="12:00", target_timezone="Asia/Tokyo")
        assert "T21:00:00+09:00" in done.content
        assert "Mars" in use(server, "get_current_time", timezone="Mars").error


@SLOW
@pytest.mark.parametrize(("transport", "path"), [("streamableHttp", "/mcp"), ("sse", "/sse")])
def test_an_http_server_that_goes_down_and_comes_back(transport, path):
    port = free_port()
    with MCP(f"http://127.0.0.1:{port}{path}", trusted=True) as server:
        with everything_over(transport, port):
            assert use(server, "echo", message="one").content == "Echo: one"
        wait_until(lambda: transport != "sse" or not server._link._connection.usable)
        unsent = use(server, "echo", message="two").content
        assert "127_0_0_1" in unsent and "unknown" not in unsent
        with everything_over(transport, port):
            assert use(server, "echo", message="three").content == "Echo: three"


@SLOW
def test_an_http_server_that_dies_during_a_call_leaves_its_outcome_unknown():
    port = free_port()
    with MCP(f"http://127.0.0.1:{port}/mcp", trusted=True, auth=(heard := Heard())) as server:
        with everything_over("streamableHttp", port):
            running = ThreadPoolExecutor().submit(use, server, "trigger-long-running-operation", duration=600)
            wait_until(lambda: heard.call)
        assert "outcome is unknown" in running.result().content


class Heard(httpx2.Auth):
    """Notes when the server has begun to answer a call."""

    call = False

    def auth_flow(self, request):
        yield request
        self.call |= b"tools/call" in request.content


@SLOW
def test_an_http_server_that_restarts_between_calls():
    port = free_port()
    with MCP(f"http://127.0.0.1:{port}/mcp", trusted=True) as server:
        for _ in range(2):
            with everything_over("streamableHttp", port):
                assert use(server, "echo", message="hello").content == "Echo: hello"


@SLOW
def test_the_newest_protocol_over_stdio():
    with MCP(MODERN, trusted=True) as server:
        assert use(server, "squares", count=3).content == "0\n1\n4"
        use(server, "grow")
        wait_until(lambda: "fresh" in [tool.name for tool in server.tools()])


@SLOW
def test_the_newest_protocol_over_http():
    port = free_port()
    options = {"trusted": True, "headers": {"X-Team": "blue"}, "auth": httpx2.BasicAuth("a", "b")}
    with listening([*MODERN, str(port)], port) as url, MCP(f"{url}/mcp", **options) as server:
        assert use(server, "header", name="x-team").content == "blue"
        assert use(server, "header", name="authorization").content == "Basic YTpi"
        assert len(use(server, "large").result) == 2_000_000
        use(server, "grow")
        assert use(server, "fresh").content == "new"
