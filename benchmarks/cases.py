"""One measurement of scale.py, in a fresh process and an empty folder. Each checks the work that it times.

python cases.py CASE SIZE INTERFACE SERVER
"""

import asyncio
import contextlib
import gc
import json
import os
import resource
import statistics
import subprocess
import sys
import termios
import threading
import time
from pathlib import Path

from harness import TREADLE, megabytes, model_options, tools_file
from workload import PROMPT, SHORT_RESULT, Script, Tools

from treadle import Agent, Text, toolbox
from treadle.store import open_store
from treadle.testing import ScriptedModel, call

figures = {}


@contextlib.contextmanager
def timed(who=resource.RUSAGE_SELF):
    before, began = resource.getrusage(who), time.perf_counter()
    yield
    after = resource.getrusage(who)
    figures["wall"] = time.perf_counter() - began
    figures["cpu"] = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    figures["memory"] = megabytes(after)


def timed_command(*arguments):
    with timed(resource.RUSAGE_CHILDREN):
        done = subprocess.run([*TREADLE, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-1000:]
    return done.stdout


def on_a_terminal(*arguments):
    screen, terminal = os.openpty()
    termios.tcsetwinsize(terminal, (40, 100))
    shown = bytearray()
    with timed(resource.RUSAGE_CHILDREN):
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
        process = subprocess.Popen([*TREADLE, *arguments], env=os.environ | {"TERM": "xterm"}, **streams)
        os.close(terminal)
        with contextlib.suppress(OSError):  # Linux ends a terminal's output with an error.
            while data := os.read(screen, 2**16):
                shown += data
        assert process.wait() == 0, shown[-1000:]
    return shown.decode()


class Interface:
    """A protocol and a driver, such as "anthropic async"; or "command" or "terminal"."""

    def __init__(self, name, server):
        self.name, self._server = name, server
        self.protocol = name.split()[0] if " " in name else "chat"
        self.is_async = name.endswith("async")
        self.wait = asyncio.Runner().run

    def agent(self, script, tools):
        model = f"{self.protocol.replace('gemini', 'google')}:scripted"
        url = script.url(self._server)
        return Agent(model, base_url=url, api_key="none", tools=tools.functions, max_steps=script.steps + 1)

    def tools(self, count=10):
        return Tools(count, result_size=SHORT_RESULT, is_async=self.is_async)

    def ask(self, agent_or_chat):
        """The streamed text."""

        async def streamed():
            return [event.text async for event in agent_or_chat.astream(PROMPT) if isinstance(event, Text)]

        if self.is_async:
            return "".join(self.wait(streamed()))
        return "".join(event.text for event in agent_or_chat.stream(PROMPT) if isinstance(event, Text))

    def warm_up(self):
        self.ask(self.agent(Script(steps=2), self.tools(1)))

    def time_run(self, script, tools=10):
        options = model_options(script, self._server)
        if self.name == "terminal":
            assert "END." in on_a_terminal(*options, PROMPT)
        elif self.name == "command":
            # The server answers only once it has seen every result.
            assert timed_command(*options, "-t", tools_file(".", tools), PROMPT).strip() == script.answer
        else:
            self.warm_up()
            kit = self.tools(tools)
            with timed():
                answer = self.ask(self.agent(script, kit))
            kit.check(script, [answer])


def steps(size, interface):
    interface.time_run(Script(steps=size, piece=16))


def tools(size, interface):
    interface.time_run(Script(steps=10, piece=16), tools=size)


def argument(size, interface):
    interface.time_run(Script(steps=2, argument=size, piece=16))


def answer(size, interface, shape="sections"):
    interface.time_run(Script(chunks=size, shape=shape))


def usage(size, interface):
    def cpu_of(*command):
        with timed(resource.RUSAGE_CHILDREN):
            subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
        return dict(figures)

    pairs = [(cpu_of(sys.executable, "-c", ""), cpu_of(*TREADLE, "--help")) for _ in range(size)]
    for clock in ("cpu", "wall"):
        figures[clock] = statistics.median(ours[clock] - bare[clock] for bare, ours in pairs)


def saving(size, interface):
    script, kit = Script(steps=size, piece=16), interface.tools()
    interface.warm_up()
    chat = interface.agent(script, kit).chat("saved", store="chats.db")
    with timed():
        answer = interface.ask(chat)
    kit.check(script, [answer])
    assert len(open_store("chats.db").read("saved")) == len(chat.log) > size


def reopening(size, interface):
    # A step is three entries.
    script, kit = Script(steps=size // 3 + 1), interface.tools(1)

    def replies():
        for number in range(script.total_calls):
            model.requests.clear()  # Kept, they would be most of the peak memory.
            yield call("look_up_0", **script.arguments(number))
        yield script.answer

    model = ScriptedModel(replies())
    entries = Agent(model, tools=kit.functions, max_steps=size).run(PROMPT).chat.log
    store = open_store()
    for position, entry in enumerate(entries):
        store.append("long", position, entry)
    if interface.name == "command":
        assert f"number {script.total_calls - 1} " in timed_command("chats", "export", "long")
        return
    with timed():
        chat = Agent(ScriptedModel([])).chat("long")
    assert len(chat.log) == len(entries) >= size


def listing(size, interface):
    entries = Agent(ScriptedModel(["Done."])).run(PROMPT).chat.log
    store = open_store()
    for number in range(size):
        for position, entry in enumerate(entries):
            store.append(f"chat-{number}", position, entry)
    if interface.name == "command":
        assert timed_command("chats", "--all").count("chat-") == size
        return
    with timed():
        chats = store.chats()
    assert len(chats) == size


def searching(size, interface):
    for number in range(size):
        file = Path(f"package_{number // 100}", f"module_{number}.py")
        file.parent.mkdir(exist_ok=True)
        file.write_text("def turn(wheel):\n    return wheel.angle + 1\n" * 100)
    file.write_text("needle = 1\n")
    search = next(tool for tool in toolbox.DEFAULT if tool.name == "search_files")
    with timed():
        found = search("needle")
    assert found.startswith(f"{file}:1:"), found


def crowd(size, interface):
    script, kit = Script(steps=5, piece=16, latency=0.05), interface.tools()
    agent = interface.agent(script, kit)

    async def together():
        return await asyncio.gather(*(agent.arun(PROMPT) for _ in range(size)))

    interface.warm_up()
    with timed():
        results = interface.wait(together())
    kit.check(script, [result.text for result in results])


def endurance(size, interface):
    script, kit = Script(steps=2, piece=16), interface.tools()
    agent = interface.agent(script, kit)

    def repeat(times):
        for _ in range(times):
            kit.check(script, [interface.ask(agent)])

    def held():
        gc.collect()
        return sys.getallocatedblocks(), threading.active_count(), len(os.listdir("/dev/fd"))

    repeat(100)
    before = held()
    with timed():
        repeat(size)
    blocks, threads, files = (now - then for now, then in zip(held(), before, strict=True))
    figures["note"] = f"{blocks:+,} memory blocks, {threads:+} threads, {files:+} open files"


if __name__ == "__main__":
    case, size, interface, server = sys.argv[1:]
    function, *variant = case.split("-")
    globals()[function](int(size), Interface(interface, server), *variant)
    print(json.dumps(figures))
