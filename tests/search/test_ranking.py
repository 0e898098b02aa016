"""What ranks where, and what is shown for a match."""

from datetime import timedelta

import pytest

from nested_memory.memories import forgetting
from nested_memory.search.query import Query
from nested_memory.search.ranking import search


def test_relevance_beats_importance_layer_and_recency(remember, find, clock):
    remember("The cache expires hourly", importance=0)
    clock.advance(days=400)
    remember("The cache is large", importance=1, layer=4, pinned=True)
    assert find("cache expires")[0] == "The cache expires hourly"


@pytest.mark.parametrize("edge", [{"importance": 0.9}, {"layer": 2}, {"pinned": True}])
def test_standing_breaks_a_tie_even_among_many(remember, crowd, find, edge):
    remember("Deploy rule old", **edge)
    crowd(f"Deploy rule {n}" for n in range(300))
    assert find("deploy")[0] == "Deploy rule old"


def test_recency_breaks_a_tie(remember, find, clock):
    remember("Deploy red")
    remember("Deploy blue", created_at=clock() - timedelta(days=90))
    assert find("deploy") == ["Deploy red", "Deploy blue"]


def test_a_stale_memory_ranks_below_its_like(remember, find):
    remember("Deploy red", layer=3)
    remember("Deploy blue", layer=3, stale=True)
    assert find("deploy") == ["Deploy red", "Deploy blue"]


def test_the_reasons_add_up_to_the_score(remember, hits):
    remember("The rate limit is in limits.py", importance=0.9)
    [hit] = hits("rate limit limits.py")
    assert {"words", "phrase", "exact", "importance", "recency"} <= hit.reasons.keys()
    assert sum(hit.reasons.values()) == pytest.approx(hit.score)


def test_an_answer_is_found_by_the_words_of_its_question(remember, find):
    remember("Which broker should the queue use?", source="chat")
    remember("RabbitMQ, I think.", source="chat")
    remember("Lunch is at noon.", source="another chat")
    assert set(find("queue broker")) == {"Which broker should the queue use?", "RabbitMQ, I think."}
    assert find("broker") == ["Which broker should the queue use?"]


@pytest.mark.parametrize("apart", [{"source": ""}, {"source": "chat", "layer": 2}])
def test_facts_and_notes_without_a_source_have_no_neighbours(remember, find, apart):
    remember("The queue has a broker", **apart)
    remember("Lunch is at noon", **apart)
    assert find("queue broker") == ["The queue has a broker"]


def test_a_neighbour_must_pass_the_filters_too(remember, find):
    remember("The queue has a broker", source="chat", tags=("infra",))
    remember("Lunch is at noon", source="chat")
    assert find("queue broker", tags=("infra",)) == ["The queue has a broker"]


def test_what_a_person_said_ranks_above_what_was_said_to_them(remember, find):
    remember("Maria: I play chess")
    remember("Tom: Maria, I play chess")
    assert find("What does Maria play?")[0] == "Maria: I play chess"


def test_a_question_about_time_prefers_a_memory_that_tells_it(remember, find):
    remember("Rotated the keys on Tuesday")
    remember("Rotated the keys")
    assert find("When did we rotate the keys?")[0] == "Rotated the keys on Tuesday"
    assert find("rotate keys")[0] == "Rotated the keys"


def test_a_question_for_a_name_prefers_a_memory_that_gives_one(remember, find):
    remember("The queue broker is RabbitMQ")
    remember("The queue broker is slow")
    assert find("Which broker do we have?")[0] == "The queue broker is RabbitMQ"


def test_a_fact_is_shown_in_place_of_its_note(remember, distill, find):
    note = remember("Long talk, then we chose SQLite for the cache")
    distill("The cache uses SQLite", note)
    assert find("sqlite cache") == find("why did we choose sqlite?") == ["The cache uses SQLite"]
    assert find("sqlite cache", layer=1) == [note.content]
    assert len(find("sqlite cache", history=True)) == 2


def test_a_digested_note_is_still_found_by_its_own_words(remember, distill, find):
    note = remember("Benchmarked on the zeppelin host, then chose SQLite")
    distill("The cache uses SQLite", note)
    assert find("zeppelin") == [note.content]
    assert find("SQLite zeppelin")[0] == note.content


def test_the_notes_of_one_fact_do_not_crowd_out_other_memories(remember, distill, find):
    remember("Somebody once mentioned that the build might be slow")
    distill("The build is slow", *(remember("Build slow") for _ in range(150)))
    assert len(find("build slow")) == 2


def test_history_is_shown_only_on_request(remember, find):
    old = remember("The limit is 100/min")
    remember("The limit is now 500/min", replaces=[old.id])
    assert find("limit") == ["The limit is now 500/min"]
    assert find("limit", history=True) == ["The limit is now 500/min", old.content]


def test_a_query_that_matches_only_history_gets_the_replacement(ctx, remember, find):
    first = remember("We host on Heroku")
    second = remember("Moved to Render", replaces=[first.id])
    third = remember("Moved to Fly", replaces=[second.id])
    assert find("heroku") == ["Moved to Fly"]
    forgetting.forget(ctx, third.id)
    assert find("heroku") == []


def test_a_replacement_in_another_project_stays_there(remember, find):
    old = remember("We host on Heroku", project="a")
    remember("Moved to Fly", project="b", replaces=[old.id])
    assert find("heroku", scope=("a", "")) == []


def test_a_project_sees_its_own_and_global_memories(remember, find):
    for project in ("a", "b", ""):
        remember(f"The limit of [{project}]", project=project)
    assert set(find("limit", scope=("a", ""))) == {"The limit of [a]", "The limit of []"}
    assert len(find("limit")) == 3


def test_other_projects_are_named_only_when_this_one_has_no_hit(ctx, remember):
    remember("Kafka holds the events", project="b")
    remember("Redis holds the sessions", project="a")

    def elsewhere(text):
        return search(ctx, Query(text, ("a", ""))).elsewhere

    assert elsewhere("kafka") == ("b",)
    assert elsewhere("holds") == elsewhere("zeppelin") == ()


@pytest.mark.parametrize("query", ["login fix", "Fix login"])
def test_a_leading_word_and_a_colon_are_no_speaker(remember, hits, query):
    remember("Fix: typo in the login page README")
    remember("The login fix: refresh the session cookie before the redirect")

    assert not any("name" in hit.reasons for hit in hits(query))
    assert "session cookie" in hits("login fix")[0].memory.content


@pytest.mark.parametrize(
    "decision",
    [
        "We chose SQLite over Postgres because the app must work offline on old laptops",
        "We use SQLite because it needs no server",
        "Decision: SQLite over Postgres, since the tool must run on old laptops with no server",
    ],
)
def test_a_pinned_decision_beats_a_trifle_with_the_same_words(remember, find, decision):
    remember(decision, layer=2, pinned=True)
    remember("Today we chose a dark theme for the SQLite browser", importance=0.1)

    assert find("why did we choose sqlite?")[0] == decision
