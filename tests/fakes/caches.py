"""Each vendor's documented rules for its prompt cache, as a step for `FakeProvider`.

A token is four characters. Everywhere, a prompt under 1,024 tokens is not cached, and an entry can be read
only once the reply to the request that wrote it has begun.

claude       written at marks, of which there are at most four; read within 20 blocks before a mark; a mark
             on the body stands for one on the last block; a longer lifetime may not follow a shorter one
breakpoints  GPT-5.6 and later: written at the last three marks and at the end; read only at the last 80
automatic    the longest start that was sent before, in steps of 128 tokens
With `keyed`, requests without the same `prompt_cache_key` go to different caches.
"""

import json
import time
from bisect import bisect
from itertools import pairwise

MARKS = ("cache_control", "prompt_cache_breakpoint")


def blocks_of(body):
    """The prompt as the model reads it: a list of (text, mark)."""
    found = []

    def add(label, block):
        block = {"text": block} if isinstance(block, str) else dict(block)
        mark = next((block.pop(name) for name in MARKS if name in block), None)
        found.append((label + (block.get("text") or json.dumps(block, sort_keys=True)), mark))

    def add_all(label, content):
        for place, block in enumerate(content if isinstance(content, list) else [content]):
            add("" if place else label, block)

    add_all("tools:", body.get("tools", []))
    add_all("system:", body.get("system") or body.get("instructions") or body.get("systemInstruction") or [])
    for item in body.get("messages") or body.get("input") or body["contents"]:
        content = item.get("content") or item.get("output") or item.get("parts") or []
        add_all(f"{item.get('role')}:", content or item.get("tool_calls", []))
        if item.get("type") == "function_call":
            add("", item)
    return found


class Cache:
    def __init__(self, rules, reply, keyed=False):
        self.rules, self.reply, self.keyed = rules, reply, keyed
        self.entries = {}
        self.requests = []  # (prompt, how many characters of it were read from the cache)

    def __call__(self, seen):
        blocks, key = blocks_of(seen.body), seen.body.get("prompt_cache_key")
        entries = self.entries.setdefault((key or object()) if self.keyed else None, set())
        starts = [""]
        for text, _ in blocks:
            starts.append(starts[-1] + text)
        marks = {place + 1: mark for place, (_, mark) in enumerate(blocks) if mark}
        end = len(blocks)
        if self.rules == "claude":
            if "cache_control" in seen.body:
                marks[end] = seen.body["cache_control"]
            lifetimes = [mark.get("ttl", "5m") for mark in marks.values()]
            assert len(marks) <= 4 and lifetimes == sorted(lifetimes)
            written = list(marks)
            looked_up = [place for mark in marks for place in range(max(mark - 19, 0), mark + 1)]
        elif self.rules == "breakpoints":
            written, looked_up = [*list(marks)[-3:], end], [*marks, end][-80:]
        else:
            assert not marks
            written, looked_up = [end], []
        read = max([len(starts[place]) for place in looked_up if starts[place] in entries], default=0)
        if self.rules == "automatic":
            read = max([common(starts[end], entry) // 512 * 512 for entry in entries.copy()], default=0)
        self.requests.append((starts[end], read if read >= 4096 else 0))
        if not read:
            time.sleep(0.1)  # Reading the prompt takes a while, in which other requests may come.
        entries.update(starts[place] for place in written if len(starts[place]) >= 4096)
        return self.reply(seen)

    def share_read(self):
        """Of what each request after the first had in common with the one before."""
        prompts = [prompt for prompt, _ in self.requests]
        shared = [common(*pair) for pair in pairwise(prompts)]
        reads = [read for _, read in self.requests[1:]]
        return sum(map(min, shared, reads)) / sum(shared)


def common(one, other):
    return bisect(range(len(other) + 1), False, key=lambda n: not one.startswith(other[:n])) - 1
