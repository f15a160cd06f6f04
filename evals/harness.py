"""What the evaluations share: their options, and a file of rows from which a run goes on."""

import argparse
import json
from pathlib import Path


def parser(description):
    options = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    options.add_argument("--out", type=Path, required=True, help="a row a case; the same file resumes a run")
    options.add_argument("--model", default="local")
    options.add_argument("--every", type=int, default=1, metavar="N", help="run only every Nth case")
    return options


def run(trials, options):
    """`trials` maps each case's id to a function that gives its row. Gives the rows of those chosen."""
    options.out.touch()
    rows = {row["id"]: row for row in map(json.loads, options.out.read_text(encoding="utf-8").splitlines())}
    chosen = list(trials)[:: options.every]
    for id in chosen:
        if id not in rows:
            rows[id] = {"id": id} | trials[id]()
            with options.out.open("a", encoding="utf-8") as file:
                print(json.dumps(rows[id], ensure_ascii=False), file=file)
    return [rows[id] for id in chosen]


def report(rows):
    kinds = sorted({row["kind"] for row in rows})
    for kind in [*kinds, "all"]:
        passed = [row["passed"] for row in rows if kind in (row["kind"], "all")]
        print(f"{kind:20} {sum(passed)}/{len(passed)}")
    print(f"{'seconds a case':20} {sum(row['seconds'] for row in rows) / len(rows):.1f}")
