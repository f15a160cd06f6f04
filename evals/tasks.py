"""Score a model on suites of everyday tasks.

    python evals/tasks.py leisure services --out tasks.jsonl

Every call that asks is approved, so a pause on the right call is a pass. A case's id ends in its language.
"""

import sys
from functools import partial
from importlib import import_module
from pathlib import Path

import harness
import py3langid

from treadle import Agent, Hooks, Model
from treadle.evaluation import evaluate, read_cases

SUITES = Path(__file__).parent / "suites"
LANGUAGES = ["en", "fr", "es", "de", "it", "pt"]


def trial(model, suite, case):
    calls = []
    tools = [getattr(import_module(suite), name) for name in case.tools]
    agent = Agent(
        model, tools=tools, hooks=Hooks(before=calls.append), approve=lambda call: True, max_steps=8
    )
    (outcome,) = evaluate(agent, [case])
    actions = [call for call in calls if call.name not in case.allowed or not is_lookup(case, call)]
    stopped = any(problem.endswith("which was not run") for problem in outcome.problems)
    return {
        "kind": case.kind,
        "passed": outcome.passed,
        "seconds": outcome.seconds,
        "wrong": stopped and ("asked" if actions[-1].doubt else "unasked"),
        "asked": [bool(call.doubt) for call in actions] if outcome.passed else [],
        "calls": outcome.calls,
        "answer": outcome.answer,
        "problems": outcome.problems,
    }


def is_lookup(case, call):
    """A case that expects an action to fail also allows it, so that a second try is no fault."""
    return case.kind != "failure" or all(call.name != expected.name for expected in (case.calls or ())[-1:])


def main():
    parser = harness.parser(__doc__)
    parser.add_argument("suites", nargs="+", choices=[path.stem for path in SUITES.glob("*.jsonl")])
    options = parser.parse_args()
    sys.path.append(str(SUITES))
    model = Model(options.model)
    trials = {
        f"{suite}/{case.id}": partial(trial, model, suite, case)
        for suite in options.suites
        for case in read_cases(SUITES / f"{suite}.jsonl")
    }
    rows = harness.run(trials, options)
    harness.report(rows)

    asked = [flag for row in rows for flag in row["asked"]]
    print(f"right actions that asked first: {sum(asked)}/{len(asked)}")
    for how in ("asked", "unasked"):
        print(f"wrong actions, {how}: {sum(row['wrong'] == how for row in rows)}")
    py3langid.set_languages(LANGUAGES)
    for language in LANGUAGES:
        answers = [row["answer"] for row in rows if row["answer"] and row["id"].endswith(f".{language}")]
        own = sum(py3langid.classify(answer)[0] == language for answer in answers)
        print(f"answers in the user's language, {language}: {own}/{len(answers)}")


if __name__ == "__main__":
    main()
