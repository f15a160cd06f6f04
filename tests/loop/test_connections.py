"""The pool, certificates and proxies."""

import gc
import shutil
import ssl
import subprocess
import threading
import time
import weakref
from contextlib import ExitStack

import pytest
from fakes.provider import FakeProvider, use

from treadle import Agent, ModelError
from treadle.drivers import background, http, threads_http


def test_connections_to_old_addresses_are_closed(monkeypatch):
    monkeypatch.setattr(http, "_MOST_ADDRESSES", 2)
    sockets = []
    with ExitStack() as stack:
        for _ in range(4):
            Agent(stack.enter_context(FakeProvider("Hi.")).model()).run("Go.")
            sockets.append(list(threads_http._pool.idle.values())[-1][0].socket)
        assert [sock.fileno() == -1 for sock in sockets] == [True, True, False, False]


def test_an_alarm_does_not_wait_behind_a_later_one(monkeypatch):
    monkeypatch.setattr(background, "_IDLE_SECONDS", 600)
    late = threading.Event()
    background.set_alarm(late.set, time.monotonic() + 300)
    for _ in range(3):
        soon = threading.Event()
        background.set_alarm(soon.set, time.monotonic() + 0.01)
        assert soon.wait(10)
    background.clear_alarm(late.set)
    background.set_alarm(lambda: None, 0)  # Lets the watcher go.
    assert not late.is_set()


def test_a_finished_conversation_is_freed_without_the_collector(driver, provider):
    def look() -> str:
        return "Blue."

    agent = Agent(provider.script(use("look"), "Blue.").model(), tools=[look])
    gc.disable()
    try:
        call = weakref.ref(driver.run(agent, "Go.").calls[0])
        assert call() is None
    finally:
        gc.enable()


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_a_certificate_is_trusted_once_it_is_named(driver, provider, tmp_path, monkeypatch):
    make = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout key.pem "
        "-out cert.pem -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run(make.split(), cwd=tmp_path, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "cert.pem", tmp_path / "key.pem")
    accept = provider._server.get_request

    def accept_tls():
        connection, address = accept()
        return context.wrap_socket(connection, server_side=True), address

    provider._server.get_request = accept_tls
    model = provider.script("Hi.").model("anthropic", base_url=provider.base_url.replace("http", "https"))
    with pytest.raises(ModelError, match="SSL_CERT_FILE can name"):
        driver.run(Agent(model), "Go.")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "missing.pem"))
    with pytest.raises(ModelError, match=r"missing\.pem is unusable"):
        driver.run(Agent(model), "Go.")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert.pem"))
    assert driver.run(Agent(model), "Go.").text == "Hi."


def test_a_proxy_is_used_or_named_as_faulty(driver, provider, monkeypatch):
    with FakeProvider("By proxy.") as proxy:
        port = proxy._server.server_port
        # 127.1 is this machine too, but is not spelt as an address that goes round the proxy.
        agent = Agent(provider.model("anthropic", base_url=provider.base_url.replace("127.0.0.1", "127.1")))
        monkeypatch.setenv("no_proxy", "")
        for faulty in f"gopher://127.0.0.1:{port}", "http://127.0.0.1:port":
            monkeypatch.setenv("http_proxy", faulty)
            with pytest.raises(ModelError, match="HTTP_PROXY"):
                driver.run(agent, "Go.")
        monkeypatch.setenv("http_proxy", f"127.0.0.1:{port}")
        assert driver.run(agent, "Go.").text == "By proxy."
