"""OAuth, against a server on the official package."""

import stat
import subprocess
import sys

import httpx2
import pytest
from mcp_client.servers import OFFICE, free_port, listening, use

from treadle import UsageError
from treadle.core.secrets import MASK
from treadle.folders import data_folder
from treadle.mcp import MCP, SignInNeeded


@pytest.fixture(scope="module")
def url():
    port = free_port()
    with listening([*OFFICE, str(port), "oauth"], port) as root:
        yield f"{root}/mcp"


def browser(address):
    httpx2.get(address, follow_redirects=True, trust_env=False)


def test_tokens_are_kept_privately_refreshed_masked_and_deleted(url):
    with MCP(url, trusted=True) as server:
        with pytest.raises(SignInNeeded, match="treadle mcp login"):
            server.tools()
        assert not data_folder().exists()
        server.sign_in(browser)
        assert use(server, "tokens").content == f"{MASK} {MASK}"
    [file] = (data_folder() / "sign-ins").iterdir()
    assert [stat.S_IMODE(path.stat().st_mode) for path in (file.parent, file)] == [0o700, 0o600]

    with MCP(url, trusted=True) as server:
        use(server, "expire")
        assert use(server, "tokens").content == f"{MASK} {MASK}"
        server.sign_out()
        assert b"refresh-" not in file.read_bytes()
        assert "needs a sign-in" in use(server, "tokens").error


def test_a_sign_in_that_lapses_fails_the_call_and_can_be_made_again(url):
    with MCP(url, trusted=True) as server:
        server.sign_in(browser)
        use(server, "expire", everything=True)
        assert "treadle mcp login" in use(server, "tokens").error
        server.sign_in(browser)
        assert use(server, "tokens").error is None


def test_damaged_sign_ins_name_the_folder_to_delete(url):
    with MCP(url) as server:
        server.sign_in(browser)
    [file] = (data_folder() / "sign-ins").iterdir()
    file.write_text("Not a database.")
    with MCP(url) as server, pytest.raises(UsageError, match=r"damaged: delete .*sign-ins"):
        server.tools()


def test_no_request_to_this_machine_goes_through_a_proxy(url, provider, monkeypatch):
    for name in ("HTTP_PROXY", "http_proxy"):
        monkeypatch.setenv(name, provider.base_url.removesuffix("/v1"))
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    with MCP(url, trusted=True) as server:
        server.sign_in(browser)
        assert use(server, "tokens").error is None
    assert not provider.connections


def test_a_wrong_key_and_a_command_are_told_apart_from_a_sign_in(url):
    with pytest.raises(UsageError, match="Check the key in its headers"):
        MCP(url, headers={"Authorization": "Bearer wrong-key-123"}).tools()
    with pytest.raises(UsageError, match="is a command"):
        MCP(OFFICE).sign_in()


def test_the_command_signs_in_for_later_programs(url, monkeypatch, tmp_path):
    visit = tmp_path / "visit.py"
    visit.write_text("import httpx2, sys\nhttpx2.get(sys.argv[1], follow_redirects=True, trust_env=False)")
    monkeypatch.setenv("BROWSER", f"{sys.executable} {visit} %s")
    done = subprocess.run(
        [sys.executable, "-m", "treadle", "mcp", "login", url], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    with MCP(url, trusted=True) as server:
        assert use(server, "tokens").content == f"{MASK} {MASK}"
