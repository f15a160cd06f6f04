"""The benchmarks of code mode check their own work. Here they run small, and the kills once in full."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="The benchmarks are written for Linux.")


def output_of(name, *arguments):
    command = [sys.executable, Path(__file__).parents[2] / "benchmarks" / name, *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("stops", [16, pytest.param(200, marks=pytest.mark.slow)])
def test_random_kills_and_pauses_pay_each_invoice_once(stops):
    output = output_of("code_kills.py", "--stops", str(stops))
    kills, _, pauses, _ = map(int, re.findall(r"\d+", output))
    assert kills and pauses and kills + pauses >= stops


def test_a_script_takes_a_tenth_of_the_requests_and_tokens():
    ratios = re.findall(r"(\d+)x \|", output_of("code_mode.py", "--calls", "20"))
    assert len(ratios) == 3 and min(map(int, ratios)) >= 10
