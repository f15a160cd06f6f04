"""The replies and the tools that every contender gets. Start-up is timed, so this imports next to nothing."""

import time
from collections import namedtuple

RESULT_MARK = "Entry number "
SHORT_RESULT = 200  # characters
PROMPT = "Look up the entries, then report."
_SENTENCE = "The wheel turns while the foot keeps time, and the thread runs on. "
_SECTION = (
    f"## A heading\n\n{_SENTENCE * 3}Some of it is **bold**, and some is `code`.\n\n"
    "- One item\n- Another item\n\n```python\ndef add(a, b):\n    return a + b\n```\n\n"
)
# How an answer starts, and what it then repeats. One endless block is the hard case for a live renderer.
SHAPES = {
    "sections": ("", _SECTION),
    "paragraph": ("", "and yet **more** words "),
    "list": ("", "- Order **chains** and brake pads before the end of March\n"),
    "code": ("```python\n", "def f(x): return x + 1  # one more\n"),
    "table": ("| a | b |\n|---|---|\n", "| some text | 1,234 |\n"),
}
_DEFAULTS = {
    "steps": 1,  # replies in a run; all but the last call tools
    "calls": 1,  # in each of those replies
    "argument": 10,  # characters in a call's text argument
    "chunks": 5,  # in the answer
    "shape": "sections",  # of the answer; "echo" repeats the prompt's "row-N"
    "piece": 4,  # characters in a chunk
    "latency": 0,  # seconds before a reply
    "gap": 0,  # seconds between the calls of a reply
    "rate": 0,  # the answer's chunks a second; 0 sends them all at once
}


def _filled(text, length):
    return (text * (length // len(text) + 1))[:length]


class Script(namedtuple("Script", _DEFAULTS, defaults=_DEFAULTS.values())):
    """What the model does in a run."""

    @classmethod
    def from_path(cls, path):
        from ast import literal_eval

        return cls(
            *(word if word.isalpha() else literal_eval(word) for word in path.split("/")[1].split("_"))
        )

    def url(self, server):
        return f"{server}/{'_'.join(map(str, self))}/v1"

    @property
    def total_calls(self):
        return (self.steps - 1) * self.calls

    @property
    def answer(self):
        start, repeated = SHAPES[self.shape]
        return start + _filled(repeated, self.chunks * self.piece - len(start) - 4) + "END."

    def arguments(self, number):
        return {"number": number, "note": _filled(_SENTENCE, self.argument)}


class Tools:
    """Functions that record their calls. No two results of a run are alike, so no loop guard fires."""

    def __init__(self, count=10, *, result_size=2000, first_takes=0, is_async=False):
        self.called = []
        self._padding = _filled(_SENTENCE, result_size)
        self._first_takes = first_takes
        self.functions = [self._function(index, is_async) for index in range(count)]

    def check(self, script, answers):
        """Fail unless each run gave the script's answer, and made each of its calls once."""
        if wrong := [answer for answer in answers if answer != script.answer]:
            raise AssertionError(f"Wrong answer: {wrong[0]!r:.300}")
        expected = [(number, script.argument) for number in range(script.total_calls)] * len(answers)
        if sorted(self.called) != sorted(expected):
            raise AssertionError(f"Wrong calls: {len(self.called)} were made, and {len(expected)} were due.")
        self.called.clear()

    def _result(self, number, note):
        self.called.append((number, len(note)))
        if self._first_takes and number == 0:
            time.sleep(self._first_takes)
        return f"{RESULT_MARK}{number} {self._padding}"

    def _function(self, index, is_async):
        def look_up(number: int, note: str) -> str:
            return self._result(number, note)

        async def look_up_async(number: int, note: str) -> str:
            return self._result(number, note)

        function = look_up_async if is_async else look_up
        function.__name__ = function.__qualname__ = f"look_up_{index}"
        function.__doc__ = (
            f"Look up an entry in ledger {index}.\n\n"
            "Args:\n    number: The number of the entry.\n    note: Why it is wanted.\n"
        )
        return function
