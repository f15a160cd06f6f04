import inspect
import subprocess
import sys
from pathlib import Path

import pytest

from treadle.agent import Agent, _Changes

ROOT = Path(__file__).parents[2]
OPTIONS = {"mypy": ["--strict"], "pyright": ["--pythonpath", sys.executable]}


@pytest.mark.parametrize("checker", OPTIONS)
def test_a_users_program_passes(checker):
    command = [sys.executable, "-m", checker, *OPTIONS[checker], "tests/types/sample.py"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_replace_is_typed_as_the_constructor_is():
    given = {name: each.annotation for name, each in inspect.signature(Agent.__init__).parameters.items()}
    del given["self"], given["output"]
    assert {name: hint.__forward_arg__ for name, hint in _Changes.__annotations__.items()} == given
