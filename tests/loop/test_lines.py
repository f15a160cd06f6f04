"""Every way to a server behaves alike: straight, with TLS, by a proxy or its tunnel, by the user's client."""

import asyncio
import gzip
import json
import shutil
import signal
import socket
import socketserver
import ssl
import subprocess
import threading
import time
from collections import deque
from contextlib import suppress

import httpx2
import pytest

from treadle import Agent, Model, Text
from treadle.core.effects import READ, RELEASE, Read, Send, TransportError
from treadle.core.errors import UsageError
from treadle.drivers import http, tasks, threads
from treadle.drivers.control import Control, Halt

OK = b"HTTP/1.1 200 OK\r\n"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n"
HELLO = OK + b"Content-Length: 5\r\n\r\nhello"
ZIPPED = gzip.compress(b"hello")
HANG_UP = object()

WHOLE = {
    "length": HELLO,
    "chunks": CHUNKED + b"2;note=1\r\nhe\r\n3 \r\nllo\r\n0\r\nX-Trailer: 1\r\n\r\n",
    "until closed": b"HTTP/1.0 200 OK\r\n\r\nhello",
    "early hints": b"HTTP/1.1 103 Early Hints\r\nContent-Length: 0\r\n\r\n" + HELLO,
    "bare line feeds": b"HTTP/1.1 200\nX-Empty:\nContent-Length: 5\n\nhello",
    "both lengths": OK + b"Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nhello\r\n0\r\n\r\n",
    "gzip": OK + b"Content-Encoding: gzip\r\nContent-Length: %d\r\n\r\n%b" % (len(ZIPPED), ZIPPED),
    "a stray response after it": HELLO + OK + b"Content-Length: 3\r\n\r\nbad",
}
BROKEN = {
    "nothing": b"",
    "half a head": OK + b"Content-",
    "half a body": HELLO[:-1],
    "no last chunk": CHUNKED + b"5\r\nhello\r\n",
    "a bad chunk": CHUNKED + b"5\r\nhello\r\nzz\r\n",
    "bad gzip": OK + b"Content-Encoding: gzip\r\nContent-Length: 5\r\n\r\nhello",
    "not HTTP": b"SSH-2.0-OpenSSH\r\n\r\n",
    "endless headers": OK + b"X-Filler: yes\r\n" * 100_000 + HELLO[len(OK) :],
}


class Handler(socketserver.BaseRequestHandler):
    """Plays the server's script: for each request, bytes to send, functions to call, or HANG_UP."""

    def handle(self):
        server, sock = self.server, self.request
        server.connections += 1
        with suppress(OSError):
            if server.tunnels:
                sock.recv(2**16)
                sock.sendall(OK + b"\r\n")
            if server.tls:
                sock = server.tls.wrap_socket(sock, server_side=True)
            with sock, sock.makefile("rb") as lines:
                while head := b"".join(iter(lambda: lines.readline().rstrip(b"\r\n"), b"")):
                    server.heads.append(head)
                    lines.read(2)
                    for step in server.script.popleft():
                        if step is HANG_UP:
                            return
                        step() if callable(step) else sock.sendall(step)

    def finish(self):
        self.request.close()
        self.server.hung_up.set()


class Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    tls = tunnels = client = unix_socket = None
    connections = 0

    def __init__(self, family, address):
        self.address_family = family
        super().__init__(address, Handler)
        self.script, self.heads, self.hung_up = deque(), [], threading.Event()

    def post(self, stall=60, body=b"{}"):
        return Send(self.url, {"x-team": "blue"}, body, stall, self.unix_socket, self.client)


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    if not shutil.which("openssl"):
        pytest.skip("needs openssl to make a certificate")
    folder = tmp_path_factory.mktemp("tls")
    make = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout key.pem "
        "-out cert.pem -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run(make.split(), cwd=folder, check=True, capture_output=True)
    return folder / "cert.pem", folder / "key.pem"


@pytest.fixture(params=["straight", "tls", "unix", "proxy", "tunnel", "client"])
def server(request, driver, monkeypatch, tmp_path_factory):
    route = request.param
    if route == "unix":
        server = Server(socket.AF_UNIX, str(tmp_path_factory.mktemp("unix") / "s"))
        server.url, server.unix_socket = "http://localhost/v1", server.server_address
    else:
        server = Server(socket.AF_INET, ("127.0.0.1", 0))
        server.url = place = f"http://127.0.0.1:{server.server_address[1]}"
    if route in ("tls", "tunnel"):
        files = request.getfixturevalue("certificate")
        server.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        server.tls.load_cert_chain(*files)
        server.url = place.replace("http", "https")
        monkeypatch.setenv("SSL_CERT_FILE", str(files[0]))
    if route in ("proxy", "tunnel"):
        server.tunnels = route == "tunnel"
        monkeypatch.setattr(http, "proxy_for", lambda url: place)
    if route == "client":
        server.client = (httpx2.Client if driver.name == "sync" else httpx2.AsyncClient)(trust_env=False)
    server.route = route
    threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def drive(driver, flow, control=None):
    control = control or Control()
    if driver.name == "sync":
        return threads.finish(flow, control)
    return asyncio.run(tasks.finish(flow, control))


def fetch(send, read=READ):
    head, body = (yield send), b""
    while data := (yield read):
        body += data
    return head.status, body


def in_turn(*flows):
    outcomes = []
    for flow in flows:
        outcomes.append((yield from flow))
    return outcomes


def test_each_form_of_response_is_read_whole(server, driver):
    def each():
        for name, response in WHOLE.items():
            server.script.append([response, HANG_UP])
            server.hung_up.clear()
            assert (yield from fetch(server.post())) == (200, b"hello"), name
            assert server.hung_up.wait(10)

    drive(driver, each())
    assert b"x-team: blue" in server.heads[0]


def test_a_broken_response_never_passes_for_a_whole_one(server, driver):
    for name, response in BROKEN.items():
        server.script.append([response, HANG_UP])
        server.hung_up.clear()
        with pytest.raises(TransportError) as caught:
            drive(driver, fetch(server.post()))
        assert caught.value.how == "dropped", name
        assert server.hung_up.wait(10)


def test_a_connection_is_kept_until_the_server_closes_it(server, driver):
    def after_it_closed():
        may_close.set()
        assert server.hung_up.wait(10)  # An event loop has had no turn in which to notice.
        return (yield from fetch(server.post()))

    may_close = threading.Event()
    server.script += [[HELLO], [HELLO, may_close.wait, HANG_UP], [HELLO]]
    flow = in_turn(fetch(server.post()), fetch(server.post()), after_it_closed())
    assert drive(driver, flow) == [(200, b"hello")] * 3
    assert server.connections == 2


def test_a_response_that_goes_on_after_its_release_is_not_read_as_the_next(server, driver):
    def released():
        yield server.post()
        yield READ
        yield RELEASE

    server.script += [[CHUNKED + b"1\r\na\r\n"], [HELLO]]
    assert drive(driver, in_turn(released(), fetch(server.post())))[1] == (200, b"hello")
    assert server.connections == 2


def test_a_large_response_comes_whole(server, driver):
    body = bytes(range(256)) * 12_000
    server.script += [[OK + b"Content-Length: %d\r\n\r\n" % len(body), body], [HELLO]]
    assert drive(driver, in_turn(fetch(server.post()), fetch(server.post()))) == [
        (200, body),
        (200, b"hello"),
    ]


def test_silence_is_a_stall(server, driver):
    server.script += [[], [CHUNKED]]
    for flow in fetch(server.post(stall=0.1)), fetch(server.post(), Read(0.05)):
        with pytest.raises(TransportError) as caught:
            drive(driver, flow)
        assert caught.value.how == "stalled"


@pytest.mark.parametrize("sent", [b"", CHUNKED], ids=["head", "body"])
def test_a_cancel_ends_the_wait(server, driver, sent):
    if (server.route, driver.name, sent) == ("client", "sync", b""):
        pytest.skip("the user's client shows its socket only with the response")
    control = Control()
    server.script += [[HELLO], [sent, threading.Timer(0.05, control.cancel).start]]
    with pytest.raises(Halt):
        drive(driver, in_turn(fetch(server.post()), fetch(server.post(stall=600))), control)


def test_a_deadline_ends_the_wait(server, driver):
    control = Control()
    server.script.append([CHUNKED])
    with pytest.raises(Halt), control.within(0.1):
        drive(driver, fetch(server.post(stall=600)), control)


def test_ctrl_c_ends_the_wait_and_hangs_up(server, driver):
    main = threading.get_ident()
    server.script.append([CHUNKED, threading.Timer(0.05, signal.pthread_kill, (main, signal.SIGINT)).start])
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            drive(driver, fetch(server.post(stall=600)))
    finally:
        signal.signal(signal.SIGINT, usual)
    assert server.hung_up.wait(10)


@pytest.mark.parametrize("server", ["straight"], indirect=True)
def test_a_refusal_that_comes_before_the_request_is_read_is_heard(server, driver):
    if driver.name == "async":
        pytest.skip("asyncio closes a socket whose write fails, so httpx2 reports a dropped connection")
    refusal = b"HTTP/1.1 413 Too Large\r\nContent-Length: 2\r\n\r\nno"
    server.script.append([refusal, lambda: time.sleep(0.1), HANG_UP])
    assert drive(driver, fetch(server.post(body=b" " * 2**25))) == (413, b"no")


@pytest.mark.parametrize("server", ["tls"], indirect=True)
def test_a_certificate_for_another_name_is_refused(server, driver):
    server.url = server.url.replace("127.0.0.1", "localhost")
    with pytest.raises(TransportError, match="CERTIFICATE_VERIFY_FAILED"):
        drive(driver, fetch(server.post()))


@pytest.mark.parametrize("server", ["straight"], indirect=True)
def test_a_cancel_stops_text_that_came_in_the_same_read(server, driver):
    event = b"data: %b\n\n" % json.dumps({"choices": [{"delta": {"content": "word "}}]}).encode()
    server.script.append([CHUNKED + b"%x\r\n%b\r\n" % (len(event), event) * 50])
    chat = Agent(Model("chat:m", base_url=server.url)).chat()
    events = driver.stream(chat, "Go.", lambda event: chat.cancel())
    assert [event.text for event in events if isinstance(event, Text)] == ["word "]


@pytest.mark.parametrize("url", ["ftp://127.0.0.1", "http://127.0.0.1:port"])
def test_a_faulty_address_is_unreachable(driver, url):
    with pytest.raises(TransportError) as caught:
        drive(driver, fetch(Send(url, {}, None, 1)))
    assert caught.value.how == "unreachable"


def test_a_header_cannot_add_a_line_and_its_value_is_not_shown():
    with pytest.raises(UsageError, match="one line") as caught:
        Model("chat:m", base_url="http://127.0.0.1", headers={"authorization": "secret\r\nx-more: 1"})
    assert "secret" not in str(caught.value)
