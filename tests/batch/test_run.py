import asyncio
import threading
import time
from pathlib import Path

import pytest
from batch.clerk import make_agent, note, noted
from pydantic import BaseModel

from treadle import Agent, ChatBusy, Context, Hooks, ModelError, UsageError
from treadle.batch import run_batch
from treadle.testing import ScriptedModel

OUT = Path("out.jsonl")


def run(rows, agent=None, **options):
    return run_batch(agent or make_agent(), rows, OUT, **options)


def says(count):
    return [f"say {number}" for number in range(count)]


def test_each_line_has_the_rows_fields_and_its_result(results):
    odd = "é\u2028\0"
    summary = run([{"id": 7, "text": odd, "half": "\udc80"}], template="say {text}")
    usage = {"input_tokens": 8, "output_tokens": 2, "cached_tokens": 0, "cost": 0.25}
    own = {"id": 7, "input_text": odd, "half": "\udc80"}
    assert results() == [
        own | {"text": odd, "output": odd, "stop_reason": "done", "usage": usage, "error": None}
    ]
    assert len(OUT.read_text().splitlines()) == 1
    assert (summary.ok, summary.tokens, summary.cost, len(summary.notes)) == (True, 10, 0.25, 1)


def test_order_is_kept_when_the_first_row_finishes_last(results):
    stall = Path("stall-model-0")
    stall.touch()
    run(says(120), on_progress=lambda now: now.finished == 119 and stall.unlink(missing_ok=True))
    assert [line["text"] for line in results()] == [str(number) for number in range(120)]


def test_typed_output_is_json_even_inside_an_event_loop(results):
    class Place(BaseModel):
        city: str

    async def notebook():
        run(['say {"city": "Oslo"}'], make_agent(output=Place))

    asyncio.run(notebook())
    assert results()[0]["output"] == {"city": "Oslo"}


def test_tools_get_the_context(results):
    def pay(number: int, account: Context[str]) -> str:
        """Pay an invoice."""
        return f"paid from {account}"

    run(["pay 1"], make_agent().replace(tools=[pay]), context="savings")
    assert results()[0]["text"] == "paid from savings"


def test_rows_with_the_same_prompt_are_each_run():
    run(["pay 1"] * 3)
    assert noted("effects") == ["pay 1"] * 3


def test_concurrency_is_reached_and_not_passed():
    together, inside, most = threading.Barrier(3, timeout=60), [], []

    def reply(request):
        inside.append(1)
        most.append(len(inside))
        together.wait()
        time.sleep(0.02)
        inside.pop()
        return "ok"

    assert run(says(12), Agent(ScriptedModel([reply] * 12)), concurrency=3).ok
    assert max(most) == 3


def test_the_rate_counts_requests_and_the_agents_own_hook_still_runs():
    times, began = [], time.time()
    agent = make_agent(hooks=Hooks(on_request=lambda: times.append(time.time())))
    run([f"pay {number}" for number in range(4)], agent, rate=600)
    assert len(times) == 8
    assert all(moment - began >= 0.1 * turn - 0.01 for turn, moment in enumerate(sorted(times)))


def test_bad_rows_stop_no_others_and_failures_are_tried_again(results):
    rows = ["say a", {"id": 2}, "rejected no", "exit 3", "say b"]
    summary = run(rows)
    assert [line["stop_reason"] for line in results()] == ["done", "error", "error", "error", "done"]
    assert "The server says no." in results()[2]["error"]
    assert summary.first_error == (2, "Item 2 has no 'prompt', only 'id'.")
    note("mended", "yes")
    assert run(rows).counts == {"done": 3, "error": 2}
    assert sorted(noted("requests")[4:]) == ["exit 3", "rejected no"]


def test_a_bad_key_stops_the_batch_and_a_good_one_goes_on():
    rows = [f"setup {number}" for number in range(50)]
    with pytest.raises(ModelError, match="The server says"):
        run(rows, concurrency=2)
    assert len(noted("requests")) <= 2
    note("mended", "yes")
    assert run(rows, make_agent(instructions="Nothing has finished, so this may change.")).ok


@pytest.mark.parametrize(
    ("total", "amount", "reason"), [("total_tokens", 30, "token_budget"), ("total_cost", 0.75, "cost_budget")]
)
def test_a_budget_spans_runs_and_every_row_gets_a_line(results, total, amount, reason):
    assert run(says(60), concurrency=1, **{total: amount}).counts == {"done": 3, reason: 57}
    assert "budget" in results()[59]["error"]
    assert run(says(60), concurrency=1, **{total: 2 * amount}).counts == {"done": 6, reason: 54}
    assert len(noted("requests")) == len(set(noted("requests"))) == 6


def test_an_unknown_price_is_not_taken_for_free():
    summary = run(["unpriced a"] * 5, concurrency=1, total_cost=100)
    assert (summary.counts["done"], summary.cost) == (1, None)
    assert "no known price" in summary.stopped


def test_rows_are_approved_and_denied_one_by_one(results):
    rows = ["refund 1", "say hi", "refund 3", "refund 4"]
    assert run(rows).pending[3] == results()[2]["pending"] == [{"name": "refund", "arguments": {"number": 3}}]
    assert list(run(rows, approve=[3], deny=[1], reason="Too late.").pending) == [4]
    assert noted("effects") == ["refund 3"]
    assert "Too late." in results()[0]["text"]
    assert run(rows, make_agent(approve=lambda call: True)).ok
    assert noted("effects") == ["refund 3", "refund 4"]


def test_a_row_that_reached_its_own_limit_is_not_given_more():
    agent = make_agent(max_steps=1)
    run(["pay 1"], agent)
    assert run(["pay 1", "say a"], agent, accept_changes=True).counts == {"max_steps": 1, "done": 1}
    assert noted("requests") == ["pay 1", "say a"]


def test_changes_are_noticed_and_can_be_accepted(results):
    run(["pay 1", "pay 2"])
    before = OUT.read_bytes()
    with pytest.raises(UsageError, match="input has changed"):
        run(["pay 3", "pay 1"])
    with pytest.raises(UsageError, match="instructions or tools have changed"):
        run(["pay 1", "pay 2"], make_agent(instructions="Be brief."))
    assert OUT.read_bytes() == before
    run(["pay 3", "pay 1"], accept_changes=True)
    assert [line["text"] for line in results()] == ["paid 3", "paid 1"]
    assert noted("effects")[2:] == ["pay 3"]
    run(["pay 1"], restart=True)
    assert (noted("effects")[3:], len(results())) == (["pay 1"], 1)


def test_a_torn_or_deleted_results_file_is_mended_without_requests():
    run(says(3))
    whole = OUT.read_bytes()
    for damage in (lambda: OUT.write_bytes(whole[:-40]), OUT.unlink):
        damage()
        assert run(says(3)).earlier == 3
        assert OUT.read_bytes() == whole
    assert len(noted("requests")) == 3


def test_what_the_batch_did_not_write_is_never_replaced_unasked():
    OUT.write_text("My notes\n")
    with pytest.raises(UsageError, match="did not write"):
        run(says(2))
    assert OUT.read_text() == "My notes\n"
    run(says(2), restart=True)
    whole = OUT.read_text()
    for edited in (whole.replace('"text": "1"', '"text": "one"'), whole + "More\n"):
        OUT.write_text(edited)
        with pytest.raises(UsageError, match="did not write"):
            run(says(2))
        assert OUT.read_text() == edited


def test_an_interrupted_batch_leaves_no_thread_to_hold_up_the_exit():
    def interrupt(progress):
        if progress.finished:
            raise KeyboardInterrupt

    before = set(threading.enumerate())
    with pytest.raises(KeyboardInterrupt):
        run(says(300), concurrency=20, rate=600, on_progress=interrupt)
    assert all(thread.daemon for thread in set(threading.enumerate()) - before)


def test_a_batch_runs_in_one_place_at_a_time():
    def again(progress):
        with pytest.raises(ChatBusy, match="Another process"):
            run(says(1))
        with pytest.raises(UsageError, match="process of its own"):
            run_batch(make_agent(), says(1), "other.jsonl")

    assert run(says(1), on_progress=again).ok


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rows": []}, "no rows"),
        ({"rows": [{"question": "hi"}]}, "only 'question'"),
        ({"rows": "missing.csv"}, "Cannot read"),
        ({"rows": "in.jsonl", "output": "./in.jsonl", "restart": True}, "overwrite the input"),
        ({"output": "out.xlsx"}, "JSON Lines or CSV"),
        ({"output": "."}, "need a file"),
        ({"output": "missing/out.jsonl"}, "no folder"),
        ({"concurrency": 0}, "Concurrency"),
        ({"rate": float("nan")}, "above 0"),
        ({"approve": [2]}, "no row 2"),
        ({"approve": [1], "deny": [1]}, "both"),
        ({"work": False}, "Postgres"),
        ({"database": "chats.db"}, "postgresql://"),
    ],
)
def test_mistakes_are_refused_before_any_request(options, message):
    Path("in.jsonl").write_text('{"prompt": "say a"}\n')
    with pytest.raises(UsageError, match=message):
        run_batch(make_agent(), **{"rows": ["say a"], "output": OUT} | options)
    assert not noted("requests")
