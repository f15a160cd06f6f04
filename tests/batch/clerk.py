"""An agent for batch tests. The prompt "pay 7" has it pay invoice 7, and so on for its other tools.

"insist 7" pays again if the outcome is unknown, "botch 7" pays and is then rejected, and "sulk" needs
instructions to say anything.

Each request and side effect adds a line to a file in $CLERK, so that tests see into every process.
"""

import os
import time
from pathlib import Path

from treadle import Agent, Passage, Reply, Results, Usage, tool
from treadle.core.errors import Failure
from treadle.testing import ScriptedModel, call


def note(name, line):
    with Path(os.environ["CLERK"], name).open("a") as file:
        file.write(f"{line}\n")


def noted(name):
    path = Path(os.environ["CLERK"], name)
    return path.read_text().splitlines() if path.exists() else []


def wait_until(condition):
    deadline = time.monotonic() + 90
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return value


def stall(place, subject):
    """Wait here for as long as the test has a file that says so."""
    signs = [Path(os.environ["CLERK"], f"stall-{place}-{key}") for key in (subject, os.getpid())]
    if any(sign.exists() for sign in signs):
        note("stalled", f"{place} {subject} {os.getpid()}")
        wait_until(lambda: not any(sign.exists() for sign in signs))


def pay(number: int) -> str:
    """Pay an invoice."""
    note("effects", f"pay {number}")
    stall("tool", number)
    return f"paid {number}"


@tool(approval=True)
def refund(number: int) -> str:
    """Refund an invoice."""
    note("effects", f"refund {number}")
    return f"refunded {number}"


def reply(request):
    prompt, last = request.messages[0].text, request.messages[-1]
    verb, _, subject = prompt.partition(" ")
    note("requests", prompt)
    if isinstance(last, Results):
        text = last.calls[0].content
        if verb == "insist" and last.calls[0].error and "denied" not in text:
            return call("pay", number=int(subject))
        if verb == "botch":
            raise Failure("rejected", "The prompt is not allowed.")
    else:
        stall("model", subject)
        if verb in ("pay", "refund"):
            return call(verb, number=int(subject))
        if verb in ("insist", "botch"):
            return call("pay", number=int(subject))
        if verb == "sulk" and not request.instructions:
            return ""
        if verb in ("setup", "rejected") and not noted("mended"):
            raise Failure(verb, f"The server says {subject}.")
        if verb == "exit":
            raise SystemExit(subject)
        text = subject
    return Reply((Passage(text),), Usage(8, 2, billed=None if verb == "unpriced" else 0.25))


def make_agent(**options):
    return Agent(ScriptedModel([reply] * 100_000), tools=[pay, refund], **options)


agent = make_agent()
