"""A file as people save it gives the totals of a clean one, and says what it left out or had to guess."""

import datetime
import json
import random
from decimal import Decimal
from pathlib import Path

import pytest
from fakes.documents import xlsx

from treadle import Retry, toolbox

HEADER = "date,region,amount\n"
BODY = "2026-01-15,North,1234.50\n2026-02-20,South,-300.00\n2026-02-21,North,1200.25\n"
CLEAN = HEADER + BODY
RIGHT = ["2134.75|3"]


def spelt(*amounts, separator=";"):
    return f"name{separator}amount\n" + "".join(f"n{n}{separator}{a}\n" for n, a in enumerate(amounts))


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.rstrip(),
        *(CLEAN.replace(",", separator) for separator in (";", "\t", "|", ", ")),
        *(CLEAN.replace("North", "Nörth €").encode(name) for name in ("utf-8-sig", "utf-16", "cp1252")),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("\n", "\n\n,,\n"),
        "".join(f",{line}\n" for line in CLEAN.splitlines()),
        "sep=;\n" + CLEAN.replace(",", ";"),
        f"```csv\n{CLEAN}```\n",
        "Sales report\n" + CLEAN,
        "Sales report,,\n,,\n" + CLEAN,
        "Sales, by region\nMade on,2026-03-01\n\n" + CLEAN,
        "Account,1234,EUR\nFrom,2026-01-01,2026-03-01\n\n" + CLEAN,
        CLEAN.replace("\n2026-02-20", f"\n{HEADER}2026-02-20"),
        CLEAN + "Total,,2134.75\n",
        CLEAN + ",,2134.75\n",
        CLEAN + "\n合計,,2134.75\nMittel,,711.58\n\nSource: the ledger of 2026\n* unaudited\n",
        CLEAN + "\nregion,target\nNorth,5000\nSouth,4000\n",
        HEADER + "Total,,2134.75\n" + BODY,
        spelt("1.234,50", "-300,00", "1.200,25"),
        spelt("1 234,50 €", "300,00- €", "1\u202f200,25 €"),
        spelt("CHF 1'234.50", "CHF -300.00", "CHF 1\u2019200.25"),
        spelt('"$1,234.50"', "($300)", '" $1,200.25 "', separator=","),
        HEADER + ",-,$\n" + BODY,
        spelt("\uff11\uff12\uff13\uff14\uff0e\uff15", "-300", "1200.25"),
        spelt("1.234,50", "-300,-", "1.200,25"),
        spelt("Fr. 1'234.50", "Fr. -300.\u2013", "Fr. 1'200.25"),
        spelt("1234.5*", "\u2212300", "+1200.25"),
        spelt("1.234,50", "-300", "1,200.25"),
        spelt("1234,50", "-300,00", "1200,25") + "Summe;2134,75\n",
        "amount\n1234,50\n-300,00\n1200,25\n",
    ],
)
def test_the_total_is_that_of_the_clean_file(ask, content):
    rows, notes = ask(content)
    assert rows == RIGHT
    assert "Ambiguous" not in notes


def test_a_clean_file_needs_no_notes(ask):
    assert ask(CLEAN, "SELECT sum(amount), count(date) FROM {}") == (RIGHT, "")


@pytest.mark.parametrize(
    ("content", "total", "note"),
    [
        (spelt("1.234", "2.000"), "3234|2", "1.234 was read as thousands"),
        (spelt("1.234", "2.000", separator=","), "3.234|2", "1.234 was read as a decimal point"),
        (spelt("10", "n/a", "#DIV/0!", "5", "7"), "22|5", '2 cell(s) of "amount" are not numbers'),
        (spelt("12%", "30.5%"), "42.5|2", "12% is 12"),
        (spelt("$10", "€5"), "15|2", 'mixes $, €, so a plain sum of it is wrong. Group by "amount_unit"'),
        ("currency,amount\nUSD,10\nEUR,5\n", "15|2", "several currencies"),
        (spelt("100", "200", "300"), "600|3", '"n2 | 300" is counted, but may be a total'),
        (CLEAN + "Total,,2000\n", RIGHT[0], "that the others do not add up to"),
        (CLEAN + "Everything,,2000\n", "4134.75|4", "is counted, but may be a total"),
        (spelt("10%", "0.2"), "10.2|2", "0.2 has no % sign"),
        (spelt(11, 12, 30) + "\nGoal;value\nq;500\n", "553|5", "may start another table"),
        (CLEAN + "2026-03-01,West,1,200\n", RIGHT[0], "1 row(s) with more cells than the header"),
        ("amount,Amount\n1,5\n2,6\n", "3|2", 'The later is "Amount_2"'),
    ],
)
def test_what_is_doubtful_is_said(ask, content, total, note):
    rows, notes = ask(content)
    assert rows == [total]
    assert note in notes


@pytest.mark.parametrize("label", ["{group},,{sum}", "Σ {group},,{sum}", ",,{sum}", "{group},Итого,{sum}"])
@pytest.mark.parametrize("seed", range(6))
def test_subtotals_are_left_out_whatever_they_are_called(ask, label, seed):
    chance, lines, amounts = random.Random(seed), ["group,item,amount"], []
    for group in "ABCD":
        own = [Decimal(chance.randint(-2000, 90000)) / 100 for _ in range(chance.randint(1, 5))]
        lines += [f"{group},{chance.choice('xyz')},{amount}" for amount in own]
        lines.append(label.format(group=group, sum=sum(own)))
        amounts += own
    lines += [label.format(group="All", sum=sum(amounts))] * (seed % 2)
    assert ask("\n".join(lines))[0] == [f"{sum(amounts):.2f}|{len(amounts)}"]


@pytest.mark.parametrize("grand", ["", "All,4500.75\n"])
def test_subtotals_above_their_records(ask, grand):
    groups = "North,1300.50\na,1000\nb,300.50\nWest,200\na,200\nSouth,3000.25\na,2000\nb,1000.25\n"
    assert ask("label,amount\n" + groups + grand)[0] == ["4500.75|5"]


@pytest.mark.parametrize(
    "content",
    [
        "name,amount,note\na,500\nb,1,200\nc,75",
        "name,amount,note\na,500,\nb,1,200,\nc,75,",
        "name,amount,note\na,500,paid\nb,$1,050.25\nc,75,",
        "name,amount,\na,500,\nb,1,200\nc,75,",
        "name,amount,\na,2,500\nb,1,200",
        "name,amount,\na,2,50\nb,7,",
        "name,amount,region,note\na,500,North,\nb,1,200,South\nc,75,East,late",
        "name,amount,units,note\na,500,3,\nb,1,200,4\nc,75,9,late",
        "name,amount,note\n" + "item,12.50,\n" * 100_000 + "b,1,200,\nc,75,",
    ],
    ids=range(9),
)
def test_a_number_that_spills_into_the_next_cell_is_said(ask, content):
    assert "a comma may have cut a number" in ask(content)[1]


@pytest.mark.parametrize(
    "content",
    [
        "name,amount,price\na,1,200\n,,\nb,2,350\nPrices as they were in May",
        "name,amount,price\na,1,200\nb,2,\nc,5,35",
        "name,amount,room\na,1,200\nb,2,Hall\nc,5,12",
    ],
)
def test_numbers_that_are_only_neighbours_need_no_note(ask, content):
    assert "Ambiguous" not in ask(content)[1]


@pytest.mark.parametrize("gap", [",,", ","])
def test_tables_side_by_side_each_lose_their_own_total(ask, gap):
    left = ["item,amount", "a,110", "b,25", "Total,135", ",", ","]
    right = ["item,cost", "c,7", "d,n/a", "e,31", "f,14", "Total,52"]
    content = "\n".join(map(gap.join, zip(left, right, strict=True)))
    rows, notes = ask(content, "SELECT sum(amount), count(amount), sum(cost), count(*) FROM {}")
    assert rows == ["135|2|52|4"]
    assert "2 tables side by side" in notes
    assert '1 cell(s) of "cost"' in notes
    assert 'of "amount"' not in notes


def test_a_gap_between_columns_of_one_table_needs_no_note(ask):
    assert ask("name,amount,,cost,tax\na,5,,7,1\nb,9,,3,2\n") == (["14|2"], "")


@pytest.mark.parametrize("odd", ["1.5k", "100 CR"])
@pytest.mark.parametrize("others", [[], ["7"], ["7", "8", "9"], ["7.5", "8", "9"]])
def test_an_amount_that_cannot_be_read_is_named_even_after_a_cast(ask, odd, others):
    content = spelt(odd, "2" + odd, *others)
    assert odd in ask(content, "SELECT sum(try_cast(amount AS DOUBLE)) FROM {}")[1]


def test_a_serial_date_is_never_quietly_passed_over(ask):
    sql = "SELECT sum(amount) FROM {} WHERE day >= '2026-01-01'"
    assert '"46030"' in ask("day,amount\n2026-01-05,1\n2026-01-06,5\n46030,9\n", sql)[1]
    with pytest.raises(Retry, match="day BIGINT"):
        ask("day,amount\n46030,1\n46031,5\n", sql)


def test_a_word_below_codes_is_a_total(ask):
    assert ask("month,amount\n2026-01,100\n2026-02,200\nYhteensä,300\n")[0] == ["300|2"]


def test_a_lone_column_keeps_its_commas(ask):
    assert ask("name\nOne, two\nThree\nFour, five\nSix\nSeven\n", "SELECT count(name) FROM {}") == (["5"], "")


def test_records_that_repeat_and_lack_a_cell_are_kept(ask):
    people = (f"{n},{'x' if n % 4 else ''},{1234.56 + n:.2f}\n" * 5 for n in range(40))
    assert ask("person,plan,amount\n" + "".join(people), "SELECT count(*) FROM {}") == (["200"], "")


def test_records_that_add_up_by_chance_are_kept(ask):
    chance = random.Random(1)
    for _ in range(60):
        amounts = [chance.choice([10, 20, 30, 50, 100]) for _ in range(chance.randint(3, 8))]
        rows = [f"{n},2026-01-0{n},{chance.choice(['', 'a', 'b'])},{a}" for n, a in enumerate(amounts, 1)]
        assert ask("\n".join(["id,date,note,amount", *rows]))[0] == [f"{sum(amounts)}|{len(amounts)}"], rows


@pytest.mark.parametrize(
    ("last", "added", "note"),
    [
        ("7,x,n/a", "0", '"n/a"'),
        ("7,x,0.125", "0.125", ""),
        ('7,x,"$1,200.50"', "1200.5", ""),
        ("7,é,1", "1", "Windows-1252"),
        ("7,x,1\r\n8,y,2", "3", ""),
        ("7,x, 2.50 ", "2.5", ""),
        ("7,x,1.2k", "0", '"1.2k"'),
        ('7,x,"1,200.50"', "1200.5", ""),
        ("7,x,1.5-", "-1.5", ""),
        ("\ncode,region,target\n1,N,500\n2,S,70", "0", "another table"),
        ("code,region,target\n1,N,500\n2,S,70", "570", "may start another table"),
        ("007,x,1", "1", ""),
        ("Total,,1000000", "0", "Left out 1 total"),
        ("0,All,1000000", "0", "Left out 1 total"),
        ("Exported by the ledger", "0", "remarks"),
    ],
)
def test_a_surprise_far_down_a_large_file(ask, last, added, note):
    content = "id,name,amount\n" + "".join(f"{n},item,12.50\n" for n in range(80_000)) + last + "\n"
    rows, notes = ask(content.encode("cp1252"), "SELECT sum(amount) FROM {}")
    assert Decimal(rows[0]) == 1_000_000 + Decimal(added)
    assert note in notes


@pytest.mark.parametrize(
    "top", ["Sales\n", "\ufeffSales,,\n\n,,\n", '"Sales,\nby day"\n\n', '5" disks\n', "\n\n"]
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_title_above_a_large_file(ask, monkeypatch, top, newline):
    monkeypatch.setattr("treadle.tables.source._SMALL", 0)
    assert ask((top + CLEAN).replace("\n", newline))[0] == RIGHT


def test_subtotals_in_a_long_table(ask):
    groups = (f"g{n},a,{n}.25\n" * 9 + f"g{n},,{9 * n + 2.25}\n" for n in range(700))
    assert ask("group,item,amount\n" + "".join(groups))[0] == [f"{9 * sum(range(700)) + 1575}.00|6300"]


def test_money_is_summed_exactly(ask):
    assert ask(spelt("90071992547409.93", "0.01", "0.10"))[0] == ["90071992547410.04|3"]


@pytest.mark.parametrize("ids", [["007", "12"], ["536365", "C536379"], ["1234567890123456789012", "5"]])
def test_ids_stay_as_written(ask, ids):
    assert ask(spelt(*ids), "SELECT amount FROM {}")[0] == ids


@pytest.mark.parametrize(
    ("written", "read", "note"),
    [
        (["03/04/2026", "25/04/2026"], ["2026-04-03", "2026-04-25"], ""),
        (["3/4/26", "4/25/26"], ["2026-03-04", "2026-04-25"], ""),
        (["03.04.2026", "2026-05-06"], ["2026-04-03", "2026-05-06"], ""),
        (["3 Apr 2026", '"April 5, 2026"'], ["2026-04-03", "2026-04-05"], ""),
        (["2026-04-03T10:00:00Z", "4/25/2026 1:05 PM"], ["2026-04-03 10:00:00", "2026-04-25 13:05:00"], ""),
        (["03/04/2026", "05/06/2026"], ["2026-03-04", "2026-05-06"], "03/04/2026 was read as month/day"),
        (["03/04/2026"] * 400 + ["25/04/2026"], ["2026-04-03", "2026-04-25"], ""),
    ],
)
def test_dates(ask, written, read, note):
    rows, notes = ask(spelt(*written, separator=","), "SELECT DISTINCT amount FROM {} ORDER BY 1")
    assert rows == read
    assert note in notes if note else not notes


@pytest.mark.parametrize(
    ("top", "names"),
    [
        (",2025,,2026,\nRegion,Q1,Q2,Q1,Q2", "Region|2025 Q1|2025 Q2|2026 Q1|2026 Q2"),
        ("Region,Plan,,Actual,\n,Q1,Q2,Q1,Q2", "Region|Plan Q1|Plan Q2|Actual Q1|Actual Q2"),
        ("Read,this,,,first\nand,,then,,this\nRegion,a,b,c,d", "Region|a|b|c|d"),
        ("Region,2023,2024,2025,2026", "Region|2023|2024|2025|2026"),
        (",a,,b,c", "column_1|a|column_3|b|c"),
        ("East,5,n/a,7,9", "column_1|column_2|column_3|column_4|column_5"),
        ("East,5,6,7,9", "column_1|column_2|column_3|column_4|column_5"),
    ],
)
def test_headers(top, names):
    Path("t.csv").write_text(f"{top}\nNorth,11,23,35,47\nSouth,52,64,76,88\n")
    assert toolbox.query_data("FROM 't.csv'").splitlines()[0] == names


def test_a_workbook(ask):
    day = datetime.date(2026, 1, 15)
    sales = [
        ["Sales"],
        [],
        ["id", "day", "amount"],
        ["007", day, 1.234],
        ["8", day, "1.200,50"],
        ["9", day, "=1+1"],
    ]
    book = xlsx(Empty=[], Sales=sales, Costs=[["id", "cost"], ["007", 0.1 + 0.2]])
    rows, notes = ask(book, "SELECT min(id), min(day), sum(amount) FROM {}", "b.xlsx")
    assert rows == ["007|2026-01-15|1201.734"]
    assert "'b.xlsx#Costs'" in notes
    assert "first in C6, have no saved value" in notes
    assert "Ambiguous" not in notes
    for name in ("'b.xlsx#costs'", "read_xlsx('b.xlsx', sheet='Costs')"):
        assert toolbox.query_data(f"SELECT cost FROM {name} JOIN 'b.xlsx' USING (id)").startswith(
            "cost\n0.3\n"
        )
    with pytest.raises(Retry, match="Its sheets: Empty, Sales, Costs"):
        toolbox.query_data("FROM 'b.xlsx#Other'")


@pytest.mark.parametrize(
    "content",
    [
        json.dumps([{"amount": amount} for amount in (1234.5, -300, 1200.25)]),
        json.dumps({"count": 3, "data": [{"amount": amount} for amount in (1234.5, -300, 1200.25)]}),
        "\n".join(json.dumps({"amount": a}) for a in ("$1,234.50", -300, "1200.25")).encode("utf-16"),
    ],
)
def test_json(ask, content):
    assert ask(content, name="t.json")[0] == RIGHT


def test_another_encoding_can_be_named(ask):
    content = "名前,amount\n你好,1\n".encode("gbk")
    assert ask(content, "SELECT 名前 FROM read_csv({}, encoding='gbk')") == (["你好"], "")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.csv", "", "t.csv is empty"),
        ("t.csv", CLEAN + '2026-03-01,"West,5\n', "line 5"),
        ("t.csv", HEADER + "2026-03-01,West,1,200\n" * 9, "more cells than the header"),
        ("t.xlsx", xlsx(A=[[1]])[:900], "t.xlsx is damaged"),
        ("t.parquet", "PAR1 and no more", "t.parquet is damaged"),
        ("t.json", '[{"a": 1}, {"a": ', "t.json is not valid JSON"),
    ],
    ids=range(6),
)
def test_a_file_that_cannot_be_read_says_why(ask, name, content, cause):
    with pytest.raises(Retry, match=cause):
        ask(content, name=name)
