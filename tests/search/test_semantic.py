"""The optional search by meaning."""

import sys
from dataclasses import replace

import pytest

from nested_memory.memories import forgetting
from nested_memory.search import semantic
from nested_memory.search.query import Query
from nested_memory.search.ranking import search
from nested_memory.store import review
from tests.search import toy_model
from tests.support import hosts


def using(ctx, model):
    return replace(ctx, settings=replace(ctx.settings, semantic_model=str(model)))


def embed_all(ctx):
    while semantic.embed_step(ctx):
        pass


def found(ctx, text, scope=None, **options):
    return [hit.memory.content for hit in search(ctx, Query(text, scope, **options)).hits]


@pytest.fixture
def on(ctx, tmp_path):
    return using(ctx, toy_model.write(tmp_path / "model"))


def test_it_is_off_by_default(ctx, remember):
    remember("The car is red")
    assert not semantic.has_work(ctx)
    assert not semantic.embed_step(ctx)
    assert semantic.diagnose(ctx) is None


def test_a_paraphrase_is_found_once_the_worker_has_embedded(on, remember, crowd):
    crowd(f"Rain on day {n}" for n in range(100))
    remember("The car is red")
    assert found(on, "automobile") == []
    embed_all(on)
    assert not semantic.has_work(on)
    assert semantic.diagnose(on) is None
    [hit] = search(on, Query("automobile", None)).hits
    assert hit.memory.content == "The car is red"
    assert hit.reasons["meaning"] > 0
    assert found(on, "puppy") == found(on, "%") == []


def test_words_still_lead_and_a_new_memory_is_found_before_it_is_embedded(on, remember):
    remember("The car is red")
    embed_all(on)
    remember("The automobile is blue")
    assert semantic.has_work(on)
    assert found(on, "automobile") == ["The automobile is blue", "The car is red"]


def test_filters_and_history_apply(on, remember):
    remember("A car of theirs", project="b")
    old = remember("A car of ours", project="a")
    remember("A bicycle now", project="a", replaces=[old.id])
    embed_all(on)
    assert found(on, "automobile", ("a",)) == ["A bicycle now"]
    assert found(on, "automobile", tags=("none",)) == []


def test_forgetting_removes_the_vector(on, remember):
    memory = remember("The car is red")
    embed_all(on)
    forgetting.forget(on, memory.id)
    assert on.db.value("SELECT count(*) FROM search_vectors") == 0


def test_a_script_that_the_model_cannot_read_is_searched_by_words(on, remember):
    remember("日志保留三十天")
    remember("The car is red")
    embed_all(on)
    assert found(on, "猫是什么颜色") == []
    assert found(on, "日志") == ["日志保留三十天"]
    assert found(on, "哪辆 automobile") == ["The car is red"]


def test_another_model_embeds_everything_again(on, remember, tmp_path):
    remember("The car is red")
    embed_all(on)
    other = using(on, toy_model.write(tmp_path / "other"))
    assert found(other, "automobile") == []
    embed_all(other)
    assert found(other, "automobile") == ["The car is red"]


def test_a_missing_model_is_explained_and_tried_again_later(ctx, remember, clock, tmp_path):
    remember("The car is red")
    on = using(ctx, tmp_path / "later")
    assert not semantic.embed_step(on)
    assert found(on, "car") == ["The car is red"]
    assert "there is no folder" in semantic.diagnose(on)
    assert review.warning_messages(ctx.db, None) == [semantic.diagnose(on)]
    assert not semantic.has_work(on)

    toy_model.write(tmp_path / "later")
    clock.advance(hours=1)
    embed_all(on)
    assert found(on, "automobile") == ["The car is red"]
    assert review.warning_messages(ctx.db, None) == []


def test_turning_it_off_ends_the_warning(ctx, tmp_path):
    semantic.embed_step(using(ctx, tmp_path / "missing"))
    embed_all(ctx)
    assert review.warning_messages(ctx.db, None) == []
    assert not semantic.has_work(ctx)


def test_search_stays_lexical_when_the_model_goes(on, remember, tmp_path):
    remember("The car is red")
    embed_all(on)
    (tmp_path / "model" / "model.onnx").unlink()
    assert found(on, "car") == ["The car is red"]
    assert "model.onnx" in semantic.diagnose(on)


def test_a_missing_package_is_named(on, monkeypatch):
    monkeypatch.delattr("nested_memory.search.embedding", raising=False)
    monkeypatch.delitem(sys.modules, "nested_memory.search.embedding", raising=False)
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert "onnxruntime is not installed" in semantic.diagnose(on)
    assert "install.sh --semantic" in semantic.diagnose(on)


def test_only_the_worker_downloads(ctx):
    assert "not downloaded yet" in semantic.diagnose(using(ctx, "example/model"))


@pytest.mark.hosts
def test_the_worker_downloads_a_model_by_name_and_search_uses_it(home):
    home.env |= hosts.DOWNLOAD_ENV | {
        "HF_HOME": str(hosts.FOLDER / "models"),
        "NESTED_MEMORY_SEMANTIC_MODEL": "Xenova/all-MiniLM-L6-v2",
    }
    home.run("add", "Our puppy barks at night")
    home.run("add", "Invoices are sent monthly")
    home.run("worker", "--once")
    results = home.json("search", "noisy dog")["results"]
    assert [each["content"] for each in results] == ["Our puppy barks at night"]
