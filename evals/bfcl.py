"""Score a model's first reply on BFCL cases.

    python evals/bfcl.py FOLDER --out treadle.jsonl
    python evals/bfcl.py FOLDER --out card.jsonl --card --model local:HuggingFaceTB/SmolLM2-1.7B-Instruct

FOLDER has one JSON Lines file for each category, each case with its `ground_truth`. Every fourth case
is set aside for reports, and `--tuning` takes the others. `--card` is the baseline: SmolLM2's own prompt.
"""

import json
import re
import time
from functools import partial
from itertools import chain, permutations, zip_longest
from pathlib import Path

import harness

from treadle import Agent, Model, ModelError, Reply, Tool

# From the model card of SmolLM2-1.7B-Instruct (Hugging Face, Apache-2.0).
CARD = """\
You are an expert in composing functions. You are given a question and a set of possible functions.\x20
Based on the question, you will need to make one or more function/tool calls to achieve the purpose.\x20
If none of the functions can be used, point it out and refuse to answer.\x20
If the given question lacks the parameters required by the function, also point it out.

You have access to the following tools:
<tools>%s</tools>

The output MUST strictly adhere to the following format, and NO other text MUST be included.
The example format is as follows. Please make sure the parameter type is correct. If no function call \
is needed, please make the tool calls an empty list '[]'.
<tool_call>[
{"name": "func_name1", "arguments": {"argument1": "value1", "argument2": "value2"}},
... (more tool calls as required)
]</tool_call>"""
CATEGORIES = ("simple_python", "multiple", "parallel", "parallel_multiple", "irrelevance")


def load(folder, tuning):
    """The categories take turns, so that the first cases of a run are a fair sample."""
    columns = []
    for category in CATEGORIES:
        lines = (folder / f"{category}.jsonl").read_text(encoding="utf-8").splitlines()
        chosen = [line for index, line in enumerate(lines) if (index % 4 != 3) == tuning]
        columns.append([json.loads(line) | {"category": category} for line in chosen])
    return [case for case in chain.from_iterable(zip_longest(*columns)) if case]


def with_treadle(model, case):
    tools = [Tool.from_schema(definition, lambda **_: None) for definition in case["function"]]
    # Only calls are graded, so prose gets about as many tokens as the card's refusal takes.
    reply = first_reply(Agent(model, tools=tools, settings={"max_tokens": 16}), case)
    return [(call.name, call.arguments) for call in reply.calls]


def with_card(model, case):
    instructions = CARD % json.dumps(case["function"])
    agent = Agent(model, instructions=instructions, settings={"temperature": 0, "max_tokens": 512})
    written = re.search(r"(?s)<tool_call>(.*?)</tool_call>", first_reply(agent, case).text)
    try:
        return [(call["name"], dict(call["arguments"])) for call in json.loads(written[1])]
    except (TypeError, KeyError, ValueError):
        return []


def question(case):
    return case["question"][0][-1]["content"]


def first_reply(agent, case):
    try:
        return agent.chat().step(question(case))
    except ModelError as error:
        if "cut off" not in error.message:
            raise
        return Reply(())


def passes(calls, truth):
    return len(calls) == len(truth) and any(all(map(is_call, order, truth)) for order in permutations(calls))


def is_call(call, expected):
    ((name, accepted),) = expected.items()
    return plain(call[0]) == plain(name) and has_fields(call[1], accepted)


def has_fields(given, accepted):
    return given.keys() <= accepted.keys() and all(
        any(same(given[key], one) for one in options) if key in given else "" in options
        for key, options in accepted.items()
    )


def same(value, expected):
    if isinstance(expected, dict):
        return isinstance(value, dict) and has_fields(value, expected)
    if isinstance(expected, list):
        return isinstance(value, list) and len(value) == len(expected) and all(map(same, value, expected))
    if isinstance(expected, str):
        return isinstance(value, str) and plain(value) == plain(expected)
    return value == expected and isinstance(value, bool) == isinstance(expected, bool)


def plain(text):
    return re.sub(r"[\s,./\-_*^]", "", text).lower()


def trial(method, model, case):
    start = time.perf_counter()
    calls = method(model, case)
    passed = passes(calls, case["ground_truth"])
    return {
        "kind": case["category"],
        "passed": passed,
        "seconds": time.perf_counter() - start,
        "calls": calls,
    }


def main():
    parser = harness.parser(__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cases", type=int, help="run only the first so many")
    parser.add_argument("--tuning", action="store_true")
    parser.add_argument("--card", action="store_true")
    options = parser.parse_args()
    model = Model(options.model)
    Agent(model, settings={"max_tokens": 1}).run("Hello")  # Loading is not timed.
    method = with_card if options.card else with_treadle
    cases = load(options.folder, options.tuning)[: options.cases]
    harness.report(harness.run({case["id"]: partial(trial, method, model, case) for case in cases}, options))


if __name__ == "__main__":
    main()
