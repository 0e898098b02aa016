"""A search reads only part of a large index. A tiny budget makes a small one behave so."""

from datetime import timedelta

import pytest

from nested_memory.search import scoring


@pytest.fixture(autouse=True)
def tiny_budget(monkeypatch):
    monkeypatch.setattr(scoring, "BUDGET", 150)


@pytest.fixture
def noise(crowd):
    return lambda: crowd((f"Deploy service {n}" for n in range(400)), project="big")


@pytest.mark.parametrize(
    ("fields", "options"),
    [
        ({"project": "small"}, {"scope": ("small", "")}),
        ({"project": ""}, {"scope": ("other", "")}),
        ({"tags": ("rare", "api")}, {"tags": ("api", "rare")}),
        ({"layer": 3}, {"layer": 3}),
        ({"importance": 0.6}, {"min_importance": 0.6}),
    ],
)
def test_a_filter_finds_one_old_memory_behind_a_crowd(remember, noise, find, fields, options):
    wanted = remember("Once in a while we deploy the service by hand", **fields)
    noise()
    assert find("deploy service", **options) == [wanted.content]


def test_a_time_filter_finds_one_old_memory_behind_a_crowd(remember, noise, find, clock):
    then = clock() - timedelta(days=30)
    remember("Deploy the service sooner", created_at=then - timedelta(seconds=1))
    remember("Deploy the service by hand", created_at=then)
    noise()
    assert find("deploy", since=then, until=then) == ["Deploy the service by hand"]


def test_a_large_project_does_not_see_a_small_one(remember, noise, find):
    noise()
    remember("Deploy service zeppelin", project="small")
    found = find("deploy zeppelin", scope=("big", ""))
    assert len(found) == 10
    assert "Deploy service zeppelin" not in found


def test_a_common_word_picks_among_the_matches_of_a_rare_one(crowd, noise, find):
    crowd(["Deploy zeppelin", *(f"Zeppelin {n}" for n in range(140))])
    noise()
    assert find("deploy zeppelin")[0] == "Deploy zeppelin"


def test_common_words_find_the_one_memory_that_has_them_all(crowd, noise, find):
    crowd(["Deploy the cache", *(f"Cache {n}" for n in range(400))])
    noise()
    assert find("deploy cache")[0] == "Deploy the cache"


def test_an_old_fact_is_found_by_a_common_word(remember, noise, find):
    remember("Deploy by day", layer=2)
    noise()
    assert find("deploy")[0] == "Deploy by day"


def test_a_common_word_counts_when_a_weightier_one_is_filtered_out(crowd, noise, find):
    crowd((f"Cache {n}" for n in range(200)), project="other")
    noise()
    assert len(find("cache deploy", scope=("big",))) == 10


def test_a_high_limit_is_filled(crowd, noise, find):
    crowd(f"Deploy cache {n}" for n in range(160))
    noise()
    assert len(find("deploy cache", limit=200)) == 200
