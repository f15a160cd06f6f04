from functools import partial

from treadle import Agent, Blocked, Hooks


def test_a_blocked_answer_has_its_own_exit_code(treadle, model, provider, monkeypatch):
    guarded = partial(Agent, hooks=Hooks(answer=lambda text: Blocked("Not for you.")))
    monkeypatch.setattr("treadle.Agent", guarded)
    provider.script("The recipe.")
    code, out, err = treadle(*model, "Tell me.")
    assert (code, out) == (6, "")
    assert "Blocked: Not for you." in err and "recipe" not in err
