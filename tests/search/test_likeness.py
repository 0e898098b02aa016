import pytest

from nested_memory.search.recall import outdated_by, similar


def test_similar_keeps_to_the_current_memories_of_one_project_and_layer(ctx, remember):
    here = {"project": "a", "layer": 2}
    old = remember("The rate limit is 50", **here)
    best = remember("The rate limit is 100", replaces=[old.id], **here)
    next_best = remember("The size limit is large", **here)
    remember("Lunch is at noon", **here)
    remember("The rate limit is 1", project="a")
    remember("The rate limit is 2", project="", layer=2)
    text = " ".join(f"filler{n}" for n in range(5_000)) + " we raised the rate limit"
    assert similar(ctx, text, limit=5, **here) == [best, next_best]
    assert similar(ctx, text, limit=1, **here) == [best]
    assert similar(ctx, text, project="b", layer=2, limit=5) == []


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("limit is 100/min", "limit is now 500/min"),
        ("The API rate limit is 100 requests per minute", "The API rate limit is now 500/min"),
        ("Deploy on Friday", "Never deploy on Friday"),
        ("The cache is stored in Redis", "The cache is now stored in Memcached"),
        ("接口限流是每分钟100次", "接口限流改为每分钟500次"),
    ],
)
def test_a_new_memory_points_at_the_one_it_may_outdate(ctx, remember, old, new):
    earlier = remember(old)
    remember("The API documentation is stored in the wiki, and is deployed by hand")
    assert outdated_by(ctx, remember(new)) == [earlier]


@pytest.mark.parametrize(
    "new",
    [
        "Uses Drizzle; Prisma was dropped",
        "We switched from Prisma to Drizzle",
        "Queries go through Drizzle instead of `prisma`",
        "Wir nehmen Drizzle statt Prisma",
    ],
)
def test_a_fact_that_gives_something_up_points_at_the_facts_about_it(ctx, remember, new):
    earlier = remember("The ORM for database access is Prisma, chosen for its migrations", layer=2)
    remember("Drizzle Studio runs on the laptop", layer=2)
    assert outdated_by(ctx, remember(new, layer=2)) == [earlier]


def test_history_and_other_projects_are_not_outdated(ctx, remember):
    remember("The limit is 1/min", project="other")
    old = remember("The limit is 100/min")
    assert outdated_by(ctx, remember("The limit is 500/min", replaces=[old.id])) == []


def test_at_most_the_three_latest_are_named(ctx, remember):
    earlier = [remember(f"The limit is {n}/min") for n in range(20)]
    assert outdated_by(ctx, remember("The limit is 500/min")) == earlier[:-4:-1]


@pytest.mark.parametrize("content", ["42", "!!!", "it is what it is"])
def test_a_memory_without_a_subject_outdates_nothing(ctx, remember, content):
    remember(content)
    assert outdated_by(ctx, remember(content)) == []
