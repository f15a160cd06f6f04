"""One measurement of peers.py, in a fresh process in the contender's environment.

python contest.py CONTENDER WORKLOAD METHOD SERVER
"""

import sys
import time
from importlib import import_module

from workload import PROMPT, Script, Tools


class Entrant:
    """A contender, driven through one of its methods: run, stream, arun or astream."""

    def __init__(self, name, method, server):
        self._contender = import_module(f"contenders.{name.replace('-', '_')}").Contender
        self._method, self._server = method, server
        self._is_async = method.startswith("a")
        if self._is_async:
            import asyncio

            self.wait = asyncio.Runner().run

    def prepare(self, script, *, tools=10, first_takes=0):
        """A function that does a run, and one that checks a list of answers."""
        is_async = self._is_async and not first_takes and getattr(self._contender, "takes_async_tools", True)
        kit = Tools(tools, first_takes=first_takes, is_async=is_async)
        contender = self._contender(script.url(self._server), kit.functions, script.steps + 1)
        if first_takes and hasattr(contender, "declare_read_only"):
            contender.declare_read_only()
        return getattr(contender, self._method), lambda answers: kit.check(script, answers)

    def answer(self, ask):
        async def joined(pieces):
            return "".join([piece async for piece in pieces])

        match self._method:
            case "run":
                return ask(PROMPT)
            case "stream":
                return "".join(ask(PROMPT))
            case "arun":
                return self.wait(ask(PROMPT))
            case "astream":
                return self.wait(joined(ask(PROMPT)))

    def typical_run(self, script, *, at_least, clock=time.process_time, **tools):
        """The median seconds of a run, from as many as fill `at_least`, after a short run to warm up."""
        ask, _ = self.prepare(Script(steps=min(script.steps, 2)), tools=tools.get("tools", 10))
        self.answer(ask)
        ask, check = self.prepare(script, **tools)
        times = []
        while not times or sum(times) < at_least:
            began = clock()
            answer = self.answer(ask)
            times.append(clock() - began)
            check([answer])
        return sorted(times)[(len(times) - 1) // 2]


def start(entrant):
    ask, check = entrant.prepare(Script(steps=2), tools=1)
    answer = entrant.answer(ask)
    seconds = time.process_time()
    check([answer])
    return {"start": seconds * 1e3}


def short(entrant):
    return {"short": entrant.typical_run(Script(steps=10, piece=16), at_least=0.4) / 10 * 1e3}


def long(entrant):
    return {"long": entrant.typical_run(Script(steps=200, piece=16), at_least=0.4) / 200 * 1e3}


def chunk(entrant):
    # The difference leaves out what a request costs.
    few, many = (entrant.typical_run(Script(chunks=count), at_least=0.3, tools=0) for count in (5, 1005))
    return {"chunk": (many - few) / 1000 * 1e6}


def paced(entrant):
    # As a real model sends them. Each takes a wake-up and a read of its own, which `chunk` shares out.
    few = entrant.typical_run(Script(), at_least=0.1, tools=0)
    many = entrant.typical_run(Script(chunks=1005, rate=500), at_least=0, tools=0)
    return {"paced": (many - few) / 1000 * 1e6}


def early(entrant):
    script = Script(steps=2, calls=4, gap=0.3, piece=16)
    return {"early": entrant.typical_run(script, at_least=0, clock=time.perf_counter, first_takes=1.2)}


def crowd(entrant):
    import asyncio
    import resource

    from harness import megabytes

    # The latency keeps all the runs in flight together.
    ask, check = entrant.prepare(Script(steps=5, piece=16, latency=0.05))

    async def together(count):
        return await asyncio.gather(*(ask(PROMPT) for _ in range(count)))

    check(entrant.wait(together(1)))
    began = time.process_time()
    answers = entrant.wait(together(200))
    seconds = time.process_time() - began
    check(answers)
    return {"crowd": seconds, "memory": megabytes(resource.getrusage(resource.RUSAGE_SELF))}


if __name__ == "__main__":
    name, workload, method, server = sys.argv[1:]
    figures = globals()[workload](Entrant(name, method, server))
    import json

    print(json.dumps(figures))
