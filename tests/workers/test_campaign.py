"""The short forms of the fault campaign and of the simulated year."""

import re
import sys

import pytest

from tests.support import REPO


def table(home, *arguments):
    printed = home.run("-m", *arguments, program=[sys.executable], cwd=REPO).stdout
    return dict(re.findall(r"^\| (.+) \| (.+) \|$", printed, re.MULTILINE))


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit and /proc")
def test_no_fault_loses_a_memory_repeats_a_batch_or_strands_a_job(home):
    figures = table(home, "benchmarks.faults", "--short")  # It exits 1 on a broken promise.
    assert int(figures["adds acknowledged"]) >= 320
    assert int(figures["adds refused for lack of space"]) > 0
    assert int(figures["of those, only in the copy that a restore kept"]) > 0
    assert figures["acknowledged memories lost"] == "0"


def test_a_light_user_gets_every_layer_from_the_schedules_alone(home):
    figures = table(home, "benchmarks.year", "light", "--days", "60")
    assert [figures[f"First L{layer}, on day"] for layer in (2, 3, 4)] == ["2", "6", "26"]
    assert (figures["Of them, not done"], figures["Messages in the queue"]) == ("0", "0")
