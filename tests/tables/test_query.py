import json
import os
import re
import signal
import threading
from pathlib import Path

import duckdb
import pytest
from fakes.documents import xlsx

from treadle import Agent, Call, File, Retry, toolbox
from treadle.tables import database
from treadle.testing import ScriptedModel
from treadle.toolbox import query_data

KEY = "sk-proj-" + "Ab3dEf6hIj" * 4
ENDLESS = "SELECT count(*) FROM range(100000000000000) t(n) WHERE hash(n) = 1"
TOTAL = "SELECT sum(revenue) AS total FROM 'sales.csv'"


@pytest.fixture(autouse=True)
def sales():
    Path("sales.csv").write_text("date,region,revenue\n2026-01-15,North,100.50\n2026-02-20,South,250\n")


def test_a_join_across_formats():
    duckdb.sql("COPY (SELECT 'North' AS region, 2 AS factor) TO 'factors.parquet'")
    Path("heads.xlsx").write_bytes(xlsx(Heads=[["region", "head"], ["North", "N"]]))
    sql = "SELECT head, sales.revenue * factor AS x FROM 'sales.csv' JOIN 'factors.parquet' USING (region)"
    assert query_data(f"{sql} NATURAL JOIN 'heads.xlsx'") == "head|x\nN|201.00"


@pytest.mark.parametrize(
    "name",
    ["sales.csv", "sales", '"Sales.CSV"', "`sales.csv`", "'./sales.csv'", "read_csv_auto('sales.csv')"],
)
def test_a_file_may_be_named_loosely(name):
    assert query_data(f"SELECT sum(Revenue) AS total FROM {name};").startswith("total\n350.50")


@pytest.mark.parametrize("month", ["strftime('%Y-%m', date)", "substr(date, 1, 7)", "left(date, 7)"])
def test_by_month(month):
    sql = f"WITH s AS (FROM 'sales.csv') SELECT {month} AS m, sum(revenue) AS r FROM s GROUP BY 1 ORDER BY 1"
    assert query_data(sql) == "m|r\n2026-01|100.50\n2026-02|250.00"


def test_a_pattern_stacks_files():
    Path("sales2.csv").write_text("revenue;region\n1,25;West\n")
    assert query_data(TOTAL.replace("sales", "sales*")).startswith("total\n351.75\n[sales*.csv is 2 file")


def test_a_wrong_guess_gets_the_real_names():
    with pytest.raises(Retry, match=r"(?s)amount.*date DATE, region VARCHAR, revenue DECIMAL.*North\|100.50"):
        query_data("SELECT sum(amount) FROM 'sales.csv'")
    with pytest.raises(Retry, match=r"There are: 'sales\.csv'"):
        query_data("FROM 'orders.csv'")
    assert "South|250" in query_data(TOTAL + " WHERE region = 'S'")


def test_groups_must_be_told_apart():
    with pytest.raises(Retry, match="Also SELECT what you GROUP BY"):
        query_data(f"{TOTAL} GROUP BY month(date)")
    for select, key in [("month(date) AS m", "m"), ("min(date)", "month(date)"), ("region", "1")]:
        assert query_data(f"SELECT {select}, count(*) FROM 'sales.csv' GROUP BY {key}").count("|1") == 2
    assert query_data(f"{TOTAL} GROUP BY region ORDER BY 1 LIMIT 1") == "total\n100.50"


def test_a_long_result_says_how_long():
    lines = query_data("FROM range(50000)").splitlines()
    assert len(lines) == 22
    assert "of 50,000 rows" in lines[-1]


def test_a_changed_file_is_read_again():
    for amount in "123":
        Path("sales.csv").write_text(f"revenue\n{amount}\n")
        assert query_data(TOTAL) == f"total\n{amount}"


def test_a_file_too_large_for_memory_leaves_nothing_behind(monkeypatch, tmp_path):
    monkeypatch.setattr(database, "_IN_MEMORY", 0)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    Path("large.csv").write_text(f"note,amount\n{KEY},1.25\nb,2.5\n,3.75\n")
    before = set(tmp_path.iterdir())
    assert query_data("FROM 'large.csv'").startswith("note|amount\n[secret withheld]|1.25\nb|2.50\n[")
    assert set(tmp_path.iterdir()) == before


@pytest.mark.parametrize(
    "sql",
    [
        "COPY (SELECT 1) TO 'out.csv'",
        "WITH x AS (COPY (SELECT 1) TO 'out.csv') SELECT 1",
        "WITH x AS (DELETE FROM treadle_0 RETURNING *) SELECT * FROM 'sales.csv'",
        "SELECT 1; COPY (SELECT 1) TO 'out.csv'",
        "ATTACH 'out.db'",
        "SET enable_external_access = true",
        "FROM enable_logging(storage = 'file', storage_path = 'out')",
        "FROM query('FROM treadle_0'), 'sales.csv'",
        "FROM treadle_0, 'sales.csv'",
        "SELECT * FROM treadle_0, (WITH treadle_0 AS (SELECT 1) FROM 'sales.csv')",
        "SELECT * FROM '../outside.csv', (WITH \"../outside.csv\" AS (SELECT 1) SELECT 1)",
        "FROM read_text('.env')",
        "FROM read_csv('.env')",
        "FROM 'credentials.json'",
        "FROM 'cred*'",
        "FROM '../outside.csv'",
        "FROM '../*.csv'",
        "FROM 'link.csv'",
        "FROM glob('../*')",
        "SELECT stats(region) FROM 'sales.csv'",
    ],
)
def test_a_query_only_reads_tables_in_the_folder(sql, folder):
    (folder.parent / "outside.csv").write_text("a\nhidden\n")
    Path("link.csv").symlink_to("../outside.csv")
    Path(".env").write_text("A=hidden\n")
    Path("credentials.json").write_text('{"a": "hidden"}')
    before = {path: path.read_bytes() for path in folder.iterdir()}
    with pytest.raises(Retry) as refusal:
        query_data(sql)
    assert "hidden" not in str(refusal.value)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before
    assert query_data(TOTAL) == "total\n350.50"


@pytest.mark.parametrize("what", ["note", "password", "inner_.key", "t", "COLUMNS(*)", "#1"])
def test_a_secret_is_masked_before_the_query_sees_it(what):
    Path("t.json").write_text(
        json.dumps([{"note": f"use {KEY}", "password": "hunter2x9", "inner_": {"key": KEY}}])
    )
    backwards = query_data(f"SELECT reverse({what}::VARCHAR) FROM 't.json'")[::-1]
    assert "secret withheld" in backwards
    assert "Ab3d" not in backwards
    assert "hunter" not in backwards


def test_time_and_memory_are_limited(monkeypatch):
    monkeypatch.setattr(database, "QUERY_SECONDS", 0.1)
    with pytest.raises(Retry, match="stopped after"):
        query_data(ENDLESS)
    monkeypatch.setattr(database, "QUERY_SECONDS", 30)
    monkeypatch.setattr(database, "MEMORY_MB", 50)
    Path("own.csv").write_text("a\n1\n")
    with pytest.raises(Retry, match="50 MB of memory"):
        query_data("SELECT list(n) FROM range(50000000) t(n), 'own.csv'")


@pytest.fixture
def query_ends(monkeypatch):
    """Gives a function that has something done once a query is running, and an event for the query's end."""
    ended, fetch = threading.Event(), database._fetch
    monkeypatch.setattr(database, "QUERY_SECONDS", 40)

    def after(action):
        def watched(*arguments):
            threading.Timer(0.2, action).start()
            try:
                return fetch(*arguments)
            finally:
                ended.set()

        monkeypatch.setattr(database, "_fetch", watched)
        return ended

    return after


def test_a_cancel_stops_the_query(query_ends):
    chat = Agent(ScriptedModel([Call("1", "query_data", {"sql": ENDLESS})]), tools=[query_data]).chat()
    ended = query_ends(chat.cancel)
    assert chat.run("Go").stop_reason == "cancelled"
    assert ended.wait(30)


def test_ctrl_c_stops_a_direct_call(query_ends):
    ended = query_ends(lambda: os.kill(os.getpid(), signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        query_data(ENDLESS)
    assert ended.is_set()


def test_an_attached_file_belongs_to_its_chat():
    def run(prompt, sql):
        model = ScriptedModel([Call("1", "query_data", {"sql": sql}), "Done."])
        return Agent(model, tools=toolbox.tool_set("attachments")).run(prompt).calls[0].content

    mine = File(b"revenue\n5\n7\n", name="sales.csv")
    assert run([mine, "Total?"], TOTAL) == "total\n12"
    assert run("Total?", TOTAL).endswith("There is no table file called sales.csv.")
    assert "There is no table file" in run([mine, "Total?"], "FROM './*.csv'")


def test_the_model_is_shown_only_the_sql():
    assert list(query_data.parameters["properties"]) == ["sql"]
    assert query_data.read_only


ORDERS = "Order Date,Region,Amount (EUR),Month,Cost\n2026-01-15,North,10.5,1,20\n2026-02-20,Cost,20,2,5\n"


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT SUM(<Amount (EUR)>), count(DISTINCT <region>), max(<Cost>) FROM {}",
        "SELECT <Order Date>, count(*) FROM {} GROUP BY <Order Date> ORDER BY <Order Date> DESC",
        "SELECT <Region>, sum(<Cost> * <Amount (EUR)>) AS t FROM {} GROUP BY 1 ORDER BY <t>",
        "SELECT strftime('%Y-%m', <Order Date>) AS m, round(sum(<Cost>), 1) FROM {} GROUP BY <m> ORDER BY 1",
        "SELECT date_trunc('month', <Order Date>), extract(month FROM <Order Date>::DATE) FROM {}",
        "SELECT <Cost> FROM {} WHERE <Region> = 'Cost'",
        "SELECT <Cost> FROM {} WHERE <Region> IN ('Cost', 'x') AND <Region> LIKE 'C%' AND <Month> NOT NULL",
        "SELECT <Cost> FROM {} WHERE <Cost> > <Amount (EUR)> AND '2026-01-01' < <Order Date>",
        "SELECT <Cost> FROM {} WHERE lower(<Region>) = 'cost' AND <Cost> BETWEEN 1 AND 9",
        "SELECT sum(<Cost>) OVER (PARTITION BY <Region>) FROM {} ORDER BY 1",
        "SELECT sum(CASE WHEN <Region> = 'North' THEN <Cost> ELSE 0 END) FROM {}",
        "SELECT 'Cost', sum(<Cost>) FROM {}",
        "SELECT 'Cost' AS kind, count(*) FROM {} WHERE Cost > 9",
        "SELECT <Region> || ' ' || <Month>, greatest(<Cost>, <Amount (EUR)>) FROM {}",
        "SELECT <Region> FROM {} UNION SELECT <Region> FROM {} ORDER BY 1",
        "SELECT replace(Region, 'Cost', 'Month') FROM {}",
        "SELECT 'Cost' AS kind, Cost FROM {} UNION ALL SELECT 'Month', Month FROM {} ORDER BY ALL",
        "SELECT CASE WHEN Cost > 9 THEN 'Cost' ELSE 'Month' END, 'Region' || Region FROM {}",
    ],
)
def test_a_name_in_single_quotes_is_the_column(ask, sql):
    right, _ = ask(ORDERS, re.sub(r"<(\w[^<>]*)>", r'"\1"', sql))
    rows, notes = ask(ORDERS, re.sub(r"<(\w[^<>]*)>", r"'\1'", sql))
    assert rows == right != []
    assert "was taken as" in notes


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT count(DISTINCT 'Place') FROM {}",
        "SELECT count(*) FROM {} WHERE 'Place' = 'North'",
        "SELECT 'Place', count(*) FROM {} GROUP BY 'Place'",
        "SELECT Order Date FROM {}",
        "SELECT extract(month FROM Order Date) FROM t.csv WHERE",
    ],
)
def test_a_wrong_name_or_syntax_gets_the_real_columns(ask, sql):
    with pytest.raises(Retry, match='Columns: "Order Date" DATE, Region VARCHAR'):
        ask(ORDERS, sql)


def test_a_failed_sum_says_which_cell_made_the_column_text(ask):
    with pytest.raises(Retry, match='some cells are not numbers, such as "TBD1"'):
        ask("name,amount\na,1\nb,2\nc,3\nd,TBD1\n")


def test_a_count_of_none_shows_what_there_is(ask):
    assert "North" in "".join(ask(ORDERS, "SELECT count(*) FROM {} WHERE Region = 'north'")[0])


def test_a_cover_sheet_is_passed_over(ask):
    book = xlsx(About=[["Sales"], ["Exported on Monday"]], Rows=[["amount"], [2], [5]])
    rows, notes = ask(book, name="b.xlsx")
    assert rows == ["7|2"]
    assert "'b.xlsx#About'" in notes
    assert ask(book, "SELECT count(*) FROM 'b.xlsx#About'", "b.xlsx")[0] == ["1"]
