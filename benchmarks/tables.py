"""How fast query_data sums a large CSV file, and in how much memory, beside DuckDB by itself.

python benchmarks/tables.py [ROWS ...]
"""

import json
import resource
import subprocess
import sys
import tempfile
import time

import duckdb

SALES = """COPY (
    SELECT 'A-' || n AS id, DATE '2024-01-01' + (n % 700)::INT AS date,
        ['North', 'South', 'East', 'West'][n % 4 + 1] AS region, 'Product ' || hash(n) % 500 AS product,
        hash(n, 1) % 20 AS units, (hash(n, 2) % 100000 / 100)::DECIMAL(9, 2) AS revenue
    FROM range({rows}) t(n)) TO '{path}'"""
QUESTIONS = {
    "sum": "SELECT sum(revenue) FROM 'sales.csv'",
    "second": "SELECT sum(units), avg(revenue) FROM 'sales.csv' WHERE date >= '2025-01-01'",
    "by region": "SELECT region, sum(revenue) FROM 'sales.csv' GROUP BY 1",
}


def measure(contender):
    """In a process of its own. Imports are not timed, for either."""
    if contender == "treadle":
        from treadle.tables import database  # noqa: F401
        from treadle.toolbox import query_data as ask
    else:

        def ask(sql):
            return duckdb.sql(sql).fetchall()

    figures = {}
    for name, sql in QUESTIONS.items():
        wall, cpu = time.perf_counter(), time.process_time()
        ask(sql)
        figures[f"{name}, ms"] = 1000 * (time.perf_counter() - wall)
        figures[f"{name}, CPU ms"] = 1000 * (time.process_time() - cpu)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(json.dumps({**figures, "peak MB": peak / (2**20 if sys.platform == "darwin" else 2**10)}))


def main(sizes):
    for rows in sizes:
        with tempfile.TemporaryDirectory() as folder:
            duckdb.connect().sql(SALES.format(rows=rows, path=f"{folder}/sales.csv"))
            runs = {"duckdb": [], "treadle": []}
            for _ in range(5 if rows <= 1_000_000 else 1):
                for contender, found in runs.items():
                    command = [sys.executable, __file__, contender]
                    found.append(json.loads(subprocess.check_output(command, cwd=folder)))
        print(f"\n| {rows:,} rows | DuckDB | query_data | Ratio |\n|---|---|---|---|")
        for name in runs["duckdb"][0]:
            theirs, ours = (min(run[name] for run in found) for found in runs.values())
            print(f"| {name} | {theirs:,.0f} | {ours:,.0f} | {ours / theirs:.2f} |")


if __name__ == "__main__":
    if sys.argv[1:] in (["duckdb"], ["treadle"]):
        measure(sys.argv[1])
    else:
        main([int(rows) for rows in sys.argv[1:]] or [1_000_000, 10_000_000])
