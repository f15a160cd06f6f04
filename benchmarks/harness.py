"""What the benchmarks share: the server's process, a clean environment, and Markdown tables."""

import contextlib
import json
import os
import re
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
TREADLE = (sys.executable, "-m", "treadle")
_NO_TELEMETRY = {
    "AGNO_TELEMETRY": "false",
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "LANGSMITH_TRACING": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "OTEL_SDK_DISABLED": "true",
}


class Failed(Exception):
    """A measured program crashed, or did the wrong work."""


@contextlib.contextmanager
def scripted_server():
    """Gives the server's address."""
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 10_000), most_files))
    command = [sys.executable, HERE / "server.py"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield process.stdout.readline().strip()


@contextlib.contextmanager
def clean_home():
    """`Popen` options for an empty folder and an environment with no keys, proxies or settings."""
    with tempfile.TemporaryDirectory() as home:
        yield {"cwd": home, "env": {"HOME": home, "PATH": os.environ["PATH"], **_NO_TELEMETRY}}


def figures_from(*command):
    """Run a program that prints its figures last, as JSON."""
    with clean_home() as home:
        done = subprocess.run(
            list(map(str, command)), stdin=subprocess.DEVNULL, capture_output=True, text=True, **home
        )
    if done.returncode:
        raise Failed(done.stderr[-2000:])
    # Some peers write cursor codes around it.
    return json.loads(re.findall(r'\{".*\}', done.stdout)[-1])


def tools_file(folder, count=10, *, read_only=False):
    """Write the workload's tools where the command's `--tools` can load them."""
    path = Path(folder, "ledgers.py")
    path.write_text(
        f"import sys; sys.path.append({str(HERE)!r})\n"
        "import treadle, workload\n"
        f"for _function in workload.Tools({count}, result_size=workload.SHORT_RESULT).functions:\n"
        f"    globals()[_function.__name__] = treadle.tool(_function, read_only={read_only})\n"
    )
    return path


def model_options(script, server):
    return "-m", "chat:scripted", "--base-url", script.url(server), f"--max-steps={script.steps + 1}"


def megabytes(usage):
    return usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def figure(value):
    return f"{value:,.0f}" if value >= 99.95 or value == int(value) else f"{value:#.3g}"


def print_row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def print_header(*cells, labels=1):
    print_row(*cells)
    print_row(*["---"] * labels, *["---:"] * (len(cells) - labels))


def add_choices(parser, option, known):
    """An option that takes some of these names, with commas between. By default it takes all."""

    def chosen(text):
        if unknown := set(text.split(",")) - set(known):
            parser.error(f"{option} takes {', '.join(known)}; not {', '.join(sorted(unknown))}")
        return text.split(",")

    parser.add_argument(option, type=chosen, default=list(known), help=",".join(known))
