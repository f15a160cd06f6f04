import json

import pytest
from mcp_client.servers import AWKWARD, use

from treadle import UsageError
from treadle.mcp import MCP, from_config
from treadle.mcp.targets import HttpServer, StdioServer

SAVED = """{
  // Editors allow comments.
  "mcpServers": {
    "café": {"command": "npx", "args": ["-y", "a, ]", 80,], "env": {"DEBUG": true}, "autoApprove": []},
    "docs": {"type": "sse", "url": "http://127.0.0.1:1//x", "headers": {"X": "${UNSET_NAME:-none}"}},
    "line": {"command": "uvx 'my server' --flag", "trusted": true},
    /* of both kinds */ "off": {"disabled": true},
  }
}"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("root", ["mcpServers", "servers"])
def test_a_file_as_people_save_it(tmp_path, encoding, root):
    path = tmp_path / "mcp.json"
    path.write_text(SAVED.replace("mcpServers", root), encoding=encoding, newline="\r\n")
    assert [(server.name, server.trusted, server._server) for server in from_config(path)] == [
        ("café", False, StdioServer(("npx", "-y", "a, ]", "80"), {"DEBUG": "true"}, None)),
        ("docs", False, HttpServer("http://127.0.0.1:1//x", {"X": "none"}, None, sse=True)),
        ("line", True, StdioServer(("uvx", "my server", "--flag"), {}, None)),
    ]


def test_a_configured_server_runs_with_its_variables(tmp_path, monkeypatch):
    monkeypatch.setenv("TEAM", "blue")
    entry = {"command": AWKWARD[0], "args": AWKWARD[1:], "env": {"LABEL": "${TEAM}/${env:TEAM}"}}
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": {"a": entry}}))
    with from_config(tmp_path / "mcp.json", trusted=True)[0] as server:
        assert use(server, "search").content == "search on blue/blue"


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("{}", "server 'a': It needs either"),
        ('"npx"', "must be an object"),
        ('{"command": "x", "args": "-y"}', '"args" must be a list'),
        ('{"command": "x", "trusted": "false"}', '"trusted" must be true or false'),
        ('{"command": "x", "env": {"A": []}}', "must be a string"),
        ('{"command": "x", "env": {"A": "${UNSET_NAME}"}}', "UNSET_NAME is not set"),
        ('{"url": "rm -rf build"}', "must start with http"),
        ('\n{"command" "x"}', "line 2, column 12"),
        pytest.param("[" * 100_000, "nested too deeply", id="deep"),
    ],
)
def test_a_bad_entry_is_named(tmp_path, entry, message):
    (tmp_path / "mcp.json").write_text(f'{{"mcpServers": {{"a": {entry}}}}}')
    with pytest.raises(UsageError, match=message):
        from_config(tmp_path / "mcp.json")


def test_a_missing_or_unrelated_file(tmp_path):
    with pytest.raises(UsageError, match="No such file"):
        from_config(tmp_path / "mcp.json")
    (tmp_path / "mcp.json").write_text("[]")
    with pytest.raises(UsageError, match="names no servers"):
        from_config(tmp_path / "mcp.json")


@pytest.mark.parametrize(
    ("server", "name"),
    [
        ("npx -y @modelcontextprotocol/server-filesystem@latest /data", "filesystem"),
        (["uvx", "mcp-server-time"], "time"),
        (["/usr/bin/python3.12", "-u", "tools/notes.py"], "notes"),
        ("node node_modules/@modelcontextprotocol/server-everything/dist/index.js", "everything"),
        ("python weather/server.py", "weather"),
        ("python server.py", "mcp"),
        ("https://user:pw@mcp.example.com/key/mcp", "example_com"),
    ],
)
def test_default_names(server, name):
    assert MCP(server).name == name


@pytest.mark.parametrize(
    ("server", "options"),
    [
        ([], {}),
        ("", {}),
        (None, {}),
        ("ws://x", {}),
        ("http://", {}),
        ("http://[x", {}),
        ("http://localhost:99999", {}),
        ("x", {"trusted": "false"}),
        ("x", {"timeout": 0}),
        ("x", {"start_timeout": "5"}),
        ("x", {"headers": {"a": "b"}}),
        ("x", {"env": {"a": 1}}),
    ],
)
def test_misuse(server, options):
    with pytest.raises(UsageError):
        MCP(server, **options)
