"""No total is counted, and no record is dropped, without a word."""

import random

import pytest

from treadle.tables import suspects

DATED = "day,name,amount"


def table(rows, header="name,amount"):
    return "\n".join([header, *rows.split("/")]) + "\n"


@pytest.mark.parametrize(
    ("content", "right"),
    [
        (table("a,10/Total,10"), "10|1"),
        (table("Jan,1000/Feb,2000/Gesamtsumme,3000"), "3000|2"),
        (table("a,10/b,25/合計,35"), "35|2"),
        (table("a,10/b,20/c,7/d,9/e,14/Total,61"), "60|5"),
        (table("Total,460/a,100/b,205/c,70/d,85"), "460|4"),
        (table("Total,-27/a,-80/b,120/c,-67"), "-27|3"),
        (table("N sum,30/a,10/b,20/S sum,5/c,5"), "35|3"),
        (table("North,1108/a,1108/South,11046/b,1841/c,9205"), "12154|3"),
        (table("a,10/N Total,10/b,20/c,150/S Total,170"), "180|3"),
        (table("a,1013/b,2054/World,4688/c,770/d,851"), "4688|4"),
        (table("a,10/b,20/c,7/d,11/Total,48/Average,12"), "48|4"),
        (table("a,10/b,20/c,7/d,11/Average,12/Total,48"), "48|4"),
        (table("N,a,5/N,b,5/N,c,25/,d,25/,e,100/S,f,10/S,g,25/E,h,5/,Total,200", "at,name,amount"), "200|8"),
        (table("a,11/b,12/c,30/Rows:,3"), "53|3"),
        (table("a,1000/b,550/Total income,1550/c,300/Total costs,300"), "1850|3"),
        (table("a,11/b,12/c,30//Group,amount/x,23/y,30"), "53|3"),
        (table("2026-01-01,a,11/2026-01-02,b,12/2026-01-31,Total,23", DATED), "23|2"),
    ],
)
def test_a_total_is_left_out(ask, content, right):
    rows, notes = ask(content)
    assert rows == [right]
    assert "Left out" in notes
    assert "Ambiguous" not in notes


@pytest.mark.parametrize(
    ("content", "right"),
    [
        (table("Rent,1200/Food,450/Fuel,150/Car,1800"), "3600|4"),
        (table("Ann,x,50/Bob,y,25/Cy,,75/Di,z,10/Ed,q,99", "name,note,amount"), "259|5"),
        (table("Opening,417/a,131/b,52/N kokku,183/c,707/d,21/S kokku,728/e,40/f,9"), "2288|9"),
        (table("Shell,113/BP,250/Eni,40/Total,97"), "500|4"),
        (table("Total,a,5/Total,b,5/Total,c,7/Total,d,19", "sex,town,amount"), "36|4"),
        (table("2026-01-01,Total,50/2026-01-02,Total,50/2026-01-03,Total,100", DATED), "200|3"),
        (table("2026-01-01,Shell,50/2026-01-02,Total,50", DATED), "100|2"),
        (table("a,1000/b,550/Total in,1550/c,300/d,420/Total out,720/Profit,830"), "3100|5"),
    ],
)
def test_a_row_that_could_be_a_record_is_counted_and_named(ask, content, right):
    rows, notes = ask(content)
    assert rows == [right]
    assert "may be a total" in notes


@pytest.mark.parametrize(
    ("rows", "right"),
    [
        ("a,10/N kokku,10/b,50/c,10/S kokku,60", "70|3"),
        ("N kokku,30/a,20/b,10/S kokku,150/c,150", "180|3"),
        ("a,131/b,52/x,183/c,707/d,21/y,728/A,911/e,43/f,518/z,561/g,77/h,9/w,86/B,647", "1558|8"),
        ("a,25/N kokku,25/b,50/S kokku,50/Kõik,75", "75|2"),
        ("a,20/b,5/N kokku,25/c,25/d,150/e,50/S kokku,225", "250|5"),
    ],
)
def test_subtotals_need_no_known_label(ask, rows, right):
    assert ask(table(rows))[0] == [right]


def test_the_known_labels_only_turn_a_warning_into_an_answer(ask):
    chance = random.Random(1)
    for _ in range(40):
        groups = [[chance.choice([5, 20, 50, 150]) for _ in range(chance.randint(1, 3))] for _ in "NS"]
        lines, step = [], chance.choice([1, -1])
        for name, group in zip("NS", groups, strict=True):
            lines += [*(f"item,{amount}" for amount in group), f"{name} kokku,{sum(group)}"][::step]
        rows, notes = ask(table("/".join(lines)))
        assert rows[0].startswith(f"{sum(map(sum, groups))}|") or "may be a total" in notes, lines


@pytest.mark.parametrize("step", [1, -1])
def test_subtotals_with_an_unknown_label_in_a_long_table_are_said(ask, step):
    chance, lines = random.Random(1), []
    for _ in range(120):
        group = [chance.randint(1, 999) for _ in range(chance.randint(1, 99))]
        lines += [*(f"x,{amount}" for amount in group), f"kokku,{sum(group)}"][::step]
    assert '"kokku | ' in ask(table("/".join(lines)))[1]


def test_a_label_that_every_row_has_says_nothing(ask):
    assert ask(table("Births total,a,4/Births total,b,9/Births total,c,2", "what,where,amount")) == (
        ["15|3"],
        "",
    )


def test_a_dated_record_below_the_last_subtotal_is_kept(ask):
    rows = "2026-01-01,a,11/2026-01-02,b,12/,Subtotal,23/2026-01-03,,7"
    assert ask(table(rows, DATED))[0] == ["30|3"]


def test_a_record_called_average_needs_no_note(ask):
    assert ask(table("Poor,10/Fair,4/Good,30/Average,21")) == (["65|4"], "")


@pytest.mark.parametrize("every_label", [0, suspects.EVERY_LABEL])
@pytest.mark.parametrize("where", ["top", "groups", "nowhere"])
def test_totals_that_look_like_records_in_a_long_table(ask, monkeypatch, where, every_label):
    monkeypatch.setattr(suspects, "EVERY_LABEL", every_label)
    chance = random.Random(1)
    groups = [[chance.randint(1, 999) for _ in range(100)] for _ in range(60)]
    total = sum(map(sum, groups))
    lines = [f"All,{total}"] * (where == "top")
    for group in groups:
        lines += [f"x,{amount}" for amount in group] + [f"Subtotal,{sum(group)}"] * (where == "groups")
    assert ask(table("/".join(lines)), name=f"t{every_label}.csv")[0] == [f"{total}|6000"]
