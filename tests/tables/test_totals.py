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
