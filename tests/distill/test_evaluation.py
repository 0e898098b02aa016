import tomllib

from benchmarks import distillation
from nested_memory import providers
from tests.distill.playing import memory, says
from tests.support.model_server import document


def scores(ctx):
    data = tomllib.loads(distillation.DATA.read_text("utf-8"))
    return distillation.evaluate(ctx, providers.choose(ctx.settings), data)


def test_a_model_that_copies_keeps_all_and_retires_nothing(ctx, model):
    measured = scores(ctx)
    assert (measured["Facts kept"], measured["Stale facts retired"]) == ("8 of 8", "0 of 3")
    assert (measured["Stored inventions"], measured["L2 characters for each of L1"]) == (
        "0 of 16",
        1,
    )


def test_an_invention_in_plain_words_is_counted(ctx, model):
    model.default = lambda request: says(
        memory(
            "Penguins review everything.", " ".join(i["id"] for i in document(request)["inputs"])
        )
    )
    measured = scores(ctx)
    assert (measured["Facts kept"], measured["Stored inventions"]) == ("0 of 8", "1 of 1")
