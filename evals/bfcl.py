"""Compare Treadle with the model card's own prompt on BFCL cases, on one engine in one run.

    python evals/bfcl.py FOLDER --cases 150 --out bfcl.jsonl

FOLDER has one JSON Lines file for each category, each case with its `ground_truth`. Every fourth case
is set aside for reports, and `--tuning` takes the others. The same `--out` resumes a run.
"""

import argparse
import json
import re
import time
from itertools import chain, permutations, zip_longest
from pathlib import Path

from treadle import Agent, Model, ModelError, Reply, Tool
from treadle.models.prompted.prompts import FORMAT, TASK, TOOLS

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


def card_prompt(definitions):
    return "\n\n".join([TASK, TOOLS % json.dumps(definitions), FORMAT])


def with_card(model, case):
    instructions = card_prompt(case["function"])
    agent = Agent(model, instructions=instructions, settings={"temperature": 0, "max_tokens": 512})
    written = re.search(r"(?s)<tool_call>(.*?)</tool_call>", first_reply(agent, case).text)
    try:
        return [(call["name"], dict(call["arguments"])) for call in json.loads(written[1])]
    except (TypeError, KeyError, ValueError):
        return []


METHODS = {"model card": with_card, "treadle": with_treadle}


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


def report(rows):
    print("| | " + " | ".join(CATEGORIES) + " | errors | seconds a case |")
    print("|---" * (len(CATEGORIES) + 3) + "|")
    for method in METHODS:
        own = [row for row in rows if row["method"] == method]
        groups = ([row["passed"] for row in own if row["category"] == category] for category in CATEGORIES)
        scores = " | ".join(f"{sum(group)}/{len(group)}" for group in groups)
        errors = sum(not row["passed"] for row in own)
        seconds = sum(row["seconds"] for row in own) / max(len(own), 1)
        print(f"| {method} | {scores} | {errors} of {len(own)} | {seconds:.1f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--model", default="local")
    parser.add_argument("--cases", type=int)
    parser.add_argument("--tuning", action="store_true")
    options = parser.parse_args()

    model = Model(options.model)
    Agent(model, settings={"max_tokens": 1}).run("Hello")  # Loading is neither method's time.
    options.out.touch()
    rows = [json.loads(line) for line in options.out.read_text().splitlines()]
    finished = {(row["id"], row["method"]) for row in rows}
    for index, case in enumerate(load(options.folder, options.tuning)[: options.cases]):
        # Whichever goes second finds the start of its prompt in the cache, so they take turns.
        for method in sorted(METHODS, reverse=bool(index % 2)):
            if (case["id"], method) in finished:
                continue
            start = time.perf_counter()
            calls = METHODS[method](model, case)
            row = {"id": case["id"], "category": case["category"], "method": method, "calls": calls}
            row |= {"passed": passes(calls, case["ground_truth"]), "seconds": time.perf_counter() - start}
            rows.append(row)
            with options.out.open("a") as file:
                print(json.dumps(row), file=file)
    report(rows)


if __name__ == "__main__":
    main()
