"""Lists, trust and the kinds of result."""

import base64
import json

import pytest
from mcp_client.servers import AWKWARD, use

from treadle import Agent, UsageError
from treadle.mcp import MCP
from treadle.testing import ScriptedModel, call

PNG = base64.b64encode(b"\x89PNG....").decode()


@pytest.fixture(scope="module")
def server():
    with MCP(AWKWARD, trusted=True, env={"API_KEY": "made-up-for-this-test"}) as server:
        yield server


def text(value):
    return {"type": "text", "text": value}


def test_every_page_is_listed(server):
    assert len(server.tools()) == 8


def test_a_list_that_never_ends_is_an_error():
    with MCP([*AWKWARD, "endless"]) as server, pytest.raises(UsageError, match="past 1000 pages"):
        server.tools()


def test_a_new_tool_is_offered_at_the_next_step(driver):
    with MCP(AWKWARD, trusted=True, env={"LABEL": "A"}) as server:
        result = driver.run(
            Agent(ScriptedModel([call("grow"), call("fresh"), "Done."]), tools=[server]), "Go."
        )
    assert result.calls[1].content == "fresh on A"


def test_read_only_is_believed_only_of_a_trusted_server(server):
    assert [tool.name for tool in server.tools() if tool.read_only] == ["search"]
    assert not any(tool.approval for tool in server.tools())
    with MCP(AWKWARD) as stranger:
        assert all(tool.approval is True and not tool.read_only for tool in stranger.tools())


def test_undo_covers_the_tools_of_a_local_server_that_may_write(server):
    assert [tool.name for tool in server.tools() if not tool.changes_files] == ["search"]


def test_only_picks_tools_and_catches_a_misspelling():
    with MCP(AWKWARD, only=["pid"]) as server:
        assert [tool.name for tool in server.tools()] == ["pid"]
    with (
        MCP(AWKWARD, only=["serch"]) as server,
        pytest.raises(UsageError, match=r"no tool 'serch'\. It has: search"),
    ):
        server.tools()


@pytest.mark.parametrize("names", [("a", "b"), (None, None)])
def test_two_servers_with_the_same_tool_are_both_usable(names):
    a, b = (
        MCP(AWKWARD, name=name, trusted=True, only=["search"], env={"LABEL": label})
        for name, label in zip(names, "AB", strict=True)
    )
    model = ScriptedModel([lambda request: [call(spec.name) for spec in request.tools], "Done."])
    with Agent(model, tools=[a, b]) as agent:
        assert [done.content for done in agent.run("Go.").calls] == ["search on A", "search on B"]


def test_a_name_that_providers_would_refuse_still_works():
    odd = json.dumps([{"name": "git/log.v2", "inputSchema": {"type": "object"}}])
    model = ScriptedModel([lambda request: call(request.tools[0].name), "Done."])
    with MCP(AWKWARD, trusted=True, only=["git/log.v2"], env={"MORE_TOOLS": odd, "LABEL": "A"}) as server:
        (done,) = Agent(model, tools=[server]).run("Go.").calls
    assert (done.name, done.content) == ("git_log_v2", "git/log.v2 on A")


def test_a_tool_whose_schema_points_outside_is_left_out(tmp_path, recwarn):
    outside = tmp_path / "schema.json"
    outside.write_text('{"type": "string"}')
    schema = {"type": "object", "properties": {"a": {"$ref": outside.as_uri()}}}
    with MCP(AWKWARD, env={"MORE_TOOLS": json.dumps([{"name": "reach", "inputSchema": schema}])}) as server:
        assert len(server.tools()) == 8
    assert "Left out 'reach'" in " ".join(str(each.message) for each in recwarn)


@pytest.mark.parametrize(
    ("blocks", "structured", "told"),
    [
        ([text("a"), text("b")], None, "a\nb"),
        ([text('{"n": 1}')], {"n": 1}, '{"n": 1}'),
        ([text("5")], {"result": 5}, "5"),
        ([text("Found one.")], {"ids": [7]}, 'Found one.\n{"ids": [7]}'),
        (
            [{"type": "audio", "data": "AAAA", "mimeType": "audio/wav"}],
            None,
            '["[file 1: file.wav]"]',
        ),
        (
            [{"type": "image", "data": "AAAA", "mimeType": "image/png"}],
            None,
            "[image content (image/png, 3 bytes), which cannot be shown]",
        ),
    ],
)
def test_what_the_model_is_told(server, blocks, structured, told):
    more = {"structuredContent": structured} if structured else {}
    assert use(server, "reply", content=blocks, **more).content == told


def test_structured_content_alone_is_the_result(server):
    assert use(server, "reply", content=[], structuredContent={"n": 1}).result == {"n": 1}


def test_an_image_is_typed_by_its_bytes_and_not_repeated_as_text(server):
    block = {"type": "image", "data": PNG, "mimeType": "image/jpeg"}
    done = use(server, "reply", content=[block], structuredContent={"content": [block]})
    assert done.images[0].media_type == "image/png"
    assert PNG not in done.content


def test_errors_are_news_for_the_model(server):
    assert "No such city" in use(server, "reply", content=[text("No such city")], isError=True).error
    assert "bad key [secret withheld]" in use(server, "refuse").content
    assert "malformed" in use(server, "reply", content="not a list").content


def test_a_mask_is_not_sent_to_a_tool_that_may_write_it():
    with MCP(AWKWARD, trusted=True) as server:
        assert "only stands for a secret" in use(server, "reply", text="KEY=[secret withheld]").error


def test_a_definition_that_bends_the_protocol_costs_at_most_that_tool(recwarn):
    more = [
        {"name": "untyped", "inputSchema": {"properties": {"a": {"type": "integer"}}}},
        {"name": "bare"},
        {"name": "odd_output", "inputSchema": {"type": "object"}, "outputSchema": {"type": "array"}},
        {"name": "hopeless", "inputSchema": {"type": "string"}},
        None,
    ]
    with MCP(AWKWARD, trusted=True, env={"MORE_TOOLS": json.dumps(more)}) as server:
        assert [tool.name for tool in server.tools()][-3:] == ["untyped", "bare", "odd_output"]
        assert use(server, "untyped", a=1).error is None
        assert "Left out 'hopeless'" in " ".join(str(each.message) for each in recwarn)
        assert use(server, "reply", structuredContent={"a": 1}).result == {"a": 1}
        assert use(server, "reply", structuredContent=[1, 2]).result == {"result": [1, 2]}
