"""Both ways to the default model, against a stand-in for the hub."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from local.tiny_model import write_model

from treadle.local.weights import DEFAULT_GGUF, DEFAULT_MODEL

READY = b"GGUF as its maker made it"


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        repo = "/".join(self.path.removeprefix("/api/models").split("/")[1:3])
        files = self.server.repos.get(repo, 404)
        status, body = 200, b"{}"
        if isinstance(files, int):
            status = files
        elif self.path.startswith("/api/"):
            body = json.dumps(
                {"id": repo, "sha": "a" * 40, "siblings": [{"rfilename": n} for n in files]}
            ).encode()
        else:
            body = files[self.path.rpartition("/")[2]]
        self.send_response(status)
        self.send_header("content-length", str(len(body)))
        self.send_header("etag", hashlib.sha256(body).hexdigest())
        self.send_header("x-repo-commit", "a" * 40)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def fetch(tmp_path):
    """Gives the finished process, and whether it went to the original weights."""
    (original := tmp_path / "original").mkdir()
    write_model(original)

    def fetch(gguf_repo):
        with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
            hub.asked = []
            hub.repos = {
                DEFAULT_GGUF: gguf_repo,
                DEFAULT_MODEL: {f.name: f.read_bytes() for f in original.iterdir()},
            }
            threading.Thread(target=hub.serve_forever, args=(0.01,)).start()
            environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
            environment |= {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": str(tmp_path)}
            environment |= {"TREADLE_CACHE_DIR": str(tmp_path), "HF_HUB_DISABLE_TELEMETRY": "1"}
            code = "import treadle.local as local; print(local.find_weights().read_bytes()[:25])"
            done = subprocess.run(
                [sys.executable, "-c", code], env=environment, capture_output=True, text=True
            )
            hub.shutdown()
        return done, any(DEFAULT_MODEL in path for path in hub.asked)

    return fetch


def test_the_ready_file_is_preferred(fetch):
    done, converted = fetch({"SmolLM3-Q4_K_M.gguf": READY, "SmolLM3-f16.gguf": b"GGUF too large"})
    assert (done.stdout.strip(), converted) == (repr(READY), False), done.stderr


def test_the_original_is_converted_where_the_ready_file_is_not_served(fetch):
    done, converted = fetch(403)
    assert done.stdout.startswith(r"b'GGUF\x03"), done.stderr
    assert converted


def test_an_outage_does_not_start_the_larger_download(fetch):
    done, converted = fetch(500)
    assert f"Could not download {DEFAULT_GGUF}" in done.stderr
    assert not converted
