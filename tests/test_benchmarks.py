"""The short forms of the benchmarks that check a promise, each run as its own program."""

import re
import sys

import pytest

from scripts.harness import REPO
from scripts.harness.model_server import document
from tests.distill.playing import memory, says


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


def test_every_fact_that_a_batch_outdates_is_shown(home):
    rows = table(home, "benchmarks.conflicts", "--sizes", 1100, "--batches", 1)
    assert any(row.startswith("1,100 | 25 | 25 | 25") for row in rows)


def test_a_model_that_copies_keeps_all_and_retires_nothing(home, model):
    measured = table(home, "benchmarks.distillation")
    assert (measured["Facts kept"], measured["Stale facts retired"]) == ("8 of 8", "0 of 3")
    assert measured["Stored inventions"] == "0 of 16"


def test_an_invention_in_plain_words_is_counted(home, model):
    model.default = lambda request: says(
        memory("Penguins review it.", " ".join(each["id"] for each in document(request)["inputs"]))
    )
    measured = table(home, "benchmarks.distillation")
    assert (measured["Facts kept"], measured["Stored inventions"]) == ("0 of 8", "1 of 1")
