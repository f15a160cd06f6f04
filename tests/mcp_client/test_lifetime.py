"""Starting, dying, cancelling and closing."""

import asyncio
import gc
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from mcp_client.servers import AWKWARD, free_port, gone, use, wait_until

from treadle import Agent, UsageError
from treadle.mcp import MCP
from treadle.testing import ScriptedModel, call

pytestmark = pytest.mark.skipif(os.name == "nt", reason="uses POSIX signals")


def pid_of(server):
    return int(use(server, "pid").content)


def test_servers_close_in_any_order_and_from_any_task(capfd):
    a, b = MCP(AWKWARD, trusted=True), MCP(AWKWARD, trusted=True)
    first, second = pid_of(a), pid_of(b)

    async def close():
        a.close()

    asyncio.run(close())
    assert gone(first) and pid_of(b) == second
    b.close()
    b.close()
    assert gone(second)
    assert capfd.readouterr() == ("", "")


def test_a_closed_server_starts_again():
    with MCP(AWKWARD, trusted=True) as server:
        first = pid_of(server)
        server.close()
        assert pid_of(server) != first


def test_threads_share_one_process():
    with MCP(AWKWARD, trusted=True) as server, ThreadPoolExecutor(6) as pool:
        assert len(set(pool.map(pid_of, [server] * 12))) == 1


def test_a_forgotten_server_is_stopped():
    pid = pid_of(MCP(AWKWARD, trusted=True))
    gc.collect()
    wait_until(lambda: gone(pid))


def test_death_during_a_call_is_an_error_and_the_next_call_reconnects(driver):
    model = ScriptedModel([call("pid"), call("die"), call("pid"), "Done."])
    with MCP(AWKWARD, trusted=True) as server:
        before, death, after = driver.run(Agent(model, tools=[server]), "Go.").calls
    assert "outcome is unknown" in death.content and "out of cheese" in death.content
    assert int(before.content) != int(after.content)


def test_death_between_calls_costs_no_call():
    with MCP(AWKWARD, trusted=True) as server:
        first = pid_of(server)
        os.kill(first, signal.SIGKILL)
        wait_until(lambda: not server._link._connection.usable)
        assert pid_of(server) != first


@pytest.mark.parametrize("ending", ["close", "die"])
def test_a_helper_that_the_server_started_ends_with_it(tmp_path, ending):
    os.mkfifo(held := tmp_path / "held")
    with open(os.open(held, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as lifeline:
        command = ["sh", "-c", 'sleep 600 3> "$0" & exec "$@"', held, *AWKWARD]
        with MCP(command, trusted=True) as server:
            server.tools()
            wait_until(lambda: lifeline.read() is None)  # Someone has it open.
            if ending == "die":
                assert "outcome is unknown" in use(server, "die").content
        wait_until(lambda: lifeline.read() == b"")


def test_a_timeout_is_passed_on_to_the_server():
    with MCP(AWKWARD, trusted=True, timeout=0.2) as server:
        assert "timed out" in use(server, "hang").error
        (patient,) = [offer.replace(timeout=None) for offer in server.tools() if offer.name == "cancelled"]
        wait_until(lambda: use(patient, "cancelled").content == "1")


@pytest.mark.parametrize("ending", ["cancel", "close"])
def test_a_call_in_flight_ends_with_its_run_or_its_server(driver, tmp_path, ending):
    begun = tmp_path / "begun"
    with MCP(AWKWARD, trusted=True) as server, ThreadPoolExecutor() as pool:
        chat = Agent(ScriptedModel([call("hang", touch=str(begun)), "Done."]), tools=[server]).chat()
        running = pool.submit(driver.run, chat, "Go.")
        wait_until(begun.exists)
        if ending == "cancel":
            chat.cancel()
            assert running.result().stop_reason == "cancelled"
            wait_until(lambda: use(server, "cancelled").content == "1")
        else:
            server.close()
            assert "outcome is unknown" in running.result().calls[0].content


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (["no-such-program"], "'no-such-program' was not found"),
        ([sys.executable, "-c", "raise SystemExit('Set FOO first')"], "It last wrote:\n  Set FOO first"),
    ],
)
def test_a_server_that_cannot_start_says_why(driver, command, message, capfd):
    with pytest.raises(UsageError, match=message):
        driver.run(Agent(ScriptedModel(["Hello."]), tools=[MCP(command)]), "Go.")
    assert capfd.readouterr().err == ""


def test_a_server_that_never_answers_is_given_up_and_stopped(tmp_path):
    note = tmp_path / "pid"
    with pytest.raises(UsageError, match=r"no answer in 0\.3 seconds"):
        MCP(["sh", "-c", 'echo $$ > "$0"; while read line; do :; done', note], start_timeout=0.3).tools()
    assert gone(int(note.read_text()))


@pytest.mark.parametrize("path", ["/s3cret/mcp", "/s3cret/sse"])
def test_http_failures_name_the_cause_and_not_the_url(path):
    class Refuser(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers.get("content-length", 0)))
            self.send_error(401)

        do_GET = do_POST

    with HTTPServer(("127.0.0.1", 0), Refuser) as refuser:
        threading.Thread(target=refuser.serve_forever, args=(0.01,), daemon=True).start()
        for port, cause in (refuser.server_port, "HTTP 401"), (free_port(), "(?i)connect"):
            with pytest.raises(UsageError, match=cause) as raised:
                MCP(f"http://127.0.0.1:{port}{path}").tools()
            assert "s3cret" not in str(raised.value)
        refuser.shutdown()


PROGRAM = """
import os, signal, sys, time
from treadle import Agent
from treadle.mcp import MCP
from treadle.testing import ScriptedModel, call

agent = Agent(ScriptedModel([call("pid"), "Done."] * 2), tools=[MCP(sys.argv[1:], trusted=True)])
print(agent.run("Go.").calls[0].content)
try:
    os.killpg(0, signal.SIGINT)  # As a terminal does on Ctrl-C.
    time.sleep(60)
except KeyboardInterrupt:
    print(agent.run("Go.").calls[0].content)
"""


@pytest.mark.slow
def test_a_child_outlives_ctrl_c_but_not_the_program():
    command = [sys.executable, "-c", PROGRAM, *AWKWARD, "stubborn"]
    done = subprocess.run(command, capture_output=True, text=True, start_new_session=True, check=False)
    assert done.stderr == ""
    before, after = done.stdout.split()
    assert before == after
    assert gone(int(after))


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp_types", None)
    monkeypatch.delitem(sys.modules, "treadle.mcp.client", raising=False)
    with pytest.raises(UsageError, match='needs the "mcp" extra'):
        MCP(AWKWARD).tools()


def test_making_a_server_loads_nothing_heavy():
    program = "import sys; from treadle.mcp import MCP; MCP(['x']); assert 'mcp' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], check=True)
