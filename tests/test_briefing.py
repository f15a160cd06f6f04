import os
from datetime import date
from pathlib import Path

import pytest

from treadle import Agent, Hooks, Retry
from treadle.briefing import briefed
from treadle.briefing.skills import find_skills, read_skill
from treadle.folders import config_folder
from treadle.testing import ScriptedModel, call


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (tmp_path / "repo" / ".git").mkdir(parents=True)
    (tmp_path / "repo" / "app").mkdir()
    monkeypatch.chdir(tmp_path / "repo" / "app")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))


def put(path, text):
    path = Path(path).expanduser()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())


def skill(top, name, header, body="Steps."):
    put(f"{top}/.agents/skills/{name}/SKILL.md", f"---\n{header}\n---\n{body}")


def asked(*replies, name=None, window=None):
    model = ScriptedModel([*replies, "Ok."], window=window)
    chat = briefed(Agent(model, instructions="Be brief.")).chat(name)
    chat.run("Hi")
    return chat, model.requests[-1]


def test_it_tells_the_place_and_each_agents_file_from_the_root_down():
    put(config_folder() / "AGENTS.md", "Mine.")
    put("../../AGENTS.md", "Outside.")
    put("../CLAUDE.md", "Root é.\r\n".encode("utf-16"))
    put("AGENTS.md", "Overridden.")
    put("AGENTS.override.md", "Near.".encode("utf-8-sig"))
    chat, request = asked()
    wanted = [os.getcwd(), str(date.today()), "Mine.", "Root é.\n", "\nNear.", "Be brief."]
    assert sorted(wanted, key=request.instructions.index) == wanted
    assert "Outside" not in request.instructions
    assert "Overridden" not in request.instructions
    assert chat.briefing.loaded[1:] == ("../CLAUDE.md", "AGENTS.override.md")
    assert not request.tools
    assert chat.context_tokens > len(request.instructions) // 5


def test_it_is_fixed_for_a_chat_until_the_directory_changes(monkeypatch):
    put("../AGENTS.md", "Old.")
    first = asked(name="c")[1].instructions
    put("../AGENTS.md", "New.")
    assert asked(name="c")[1].instructions == first
    monkeypatch.chdir("..")
    assert "New." in asked(name="c")[1].instructions


def test_a_small_model_gets_a_short_one_that_has_some_of_each_file():
    put("../AGENTS.md", "A long rule.\n" * 1000)
    put("AGENTS.md", "Near.")
    assert asked(window=200_000)[1].instructions.count("A long rule.") == 1000
    short = asked(window=4096)[1].instructions
    assert len(short) < 2000
    assert "A long rule.\n[The rest of this file is left out.]" in short
    assert "Near." in short


@pytest.mark.parametrize("target", ["../../private.md", ".env"])
def test_a_link_brings_in_no_secret_and_nothing_from_outside(target):
    put(target, "hush")
    os.symlink(target, "AGENTS.md")
    with pytest.warns(UserWarning, match="not loaded"):
        assert "hush" not in asked()[1].instructions


def test_skills_are_listed_and_read_on_demand():
    skill("~", "pdf", "name: pdf\ndescription: Shadowed")
    skill("..", "pdf", "name: pdf\ndescription: Use when: forms", "Fill it.")
    skill("~", "mail", "description: Letters")
    put("~/.agents/skills/mail/more/tone.md", "Warm.")
    _, request = asked([call("read_skill", name="pdf"), call("read_skill", name="mail", file="more/tone.md")])
    assert request.instructions.count("- pdf: Use when: forms\n- mail: Letters") == 1
    assert "Fill it." not in request.instructions
    assert [each.content[-5:] for each in request.messages[-1].calls] == ["l it.", "Warm."]
    with pytest.raises(Retry, match="leads out"):
        read_skill("mail", "../pdf/SKILL.md")


@pytest.mark.parametrize(
    "written", ["It's so", '"It\'s so"', "'It''s so'", ">-\n  It's\n\n  so", "|\n  It's so", "\n  It's\n  so"]
)
def test_a_description_may_be_written_in_any_of_yamls_ways(written):
    skill(".", "a", f"description: {written}\nlicense: MIT".replace("\n", "\r\n"))
    assert find_skills(warn=True)["a"].description == "It's so"


def test_a_broken_skill_is_named_and_left_out():
    put(".agents/skills/a/SKILL.md", "No header")
    with pytest.warns(UserWarning, match="a/SKILL.md has no description"):
        assert "# Skills" not in asked()[1].instructions


def test_a_brief_hook_of_ones_own_runs_once(driver):
    model, texts = ScriptedModel(["One.", "Two."]), ["Second", "First"]
    chat = Agent(model, hooks=Hooks(brief=lambda: texts.pop())).chat()
    driver.run(chat, "A")
    driver.run(chat, "B")
    assert [request.instructions for request in model.requests] == ["First", "First"]
