"""Each prompt's request, with a model-written answer: an honest reply must be taken whole."""

import json
from datetime import datetime
from pathlib import Path

import pytest

from nested_memory.store import memories as memory_store
from scripts.harness.model_server import Answer, document
from tests.distill.playing import current

EXCHANGES = json.loads(Path(__file__).with_name("model_written_answers.json").read_text("utf-8"))


@pytest.mark.parametrize("name", EXCHANGES)
def test_a_model_written_answer_is_taken_whole(ctx, clock, model, remember, compress, name):
    clock.advance(days=365)  # No memory is shown with a time that is still to come.
    request, reply = EXCHANGES[name]["request"], EXCHANGES[name]["reply"]
    source, target = request["from_layer"], request["to_layer"]

    def store(shown, layer):
        at, importance = datetime.fromisoformat(shown["at"]), shown.get("importance", 0.5)
        return remember(shown["text"], layer=layer, created_at=at, importance=importance)

    known = [store(each, target).id for each in request["known"]]
    memory_store.update(ctx.db, known, reconciled=True)
    for each in request["inputs"]:
        store(each, source)
    model.script = [Answer(reply)]

    compress(target - 1)

    assert [document(each) for each in model.requests] == [request]
    replaced = {label for each in reply["memories"] for label in each["replaces"]}
    standing = [each["text"] for each in request["known"] if each["id"] not in replaced]
    new = request["inputs"] if source == target else reply["memories"]
    assert current(ctx, target) == standing + [each["text"] for each in new]
