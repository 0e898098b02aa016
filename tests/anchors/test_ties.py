from nested_memory.store import anchors
from nested_memory.store import memories as memory_store


def test_naming_a_file_is_told_apart_from_changing_it(ctx, remember):
    fact = remember("It must stay sorted.", files=("a.py",), project="shop")
    changes = [
        remember(f"Change {n}", origin="commit", files=("a.py", "b.py"), project="shop")
        for n in range(3)
    ]
    remember("Another project's.", files=("a.py",), project="blog")
    found = anchors.links_to(ctx.db, ("shop", ""), "a.py", limit=2)
    assert found.links == [(changes[2], False, 2), (changes[1], False, 2), (fact, True, 0)]
    assert found.total == 4


def test_ties_follow_a_memory_that_is_moved_replaced_or_deleted(ctx, remember):
    old = remember("Old.", files=("a.py",), project="shop")
    new = remember("New.", files=("a.py",), project="shop", replaces=[old.id])
    memory_store.update(ctx.db, [old.id, new.id], project="store")
    assert [tie.memory.id for tie in anchors.links_to(ctx.db, None, "a.py", 5).links] == [new.id]
    memory_store.delete(ctx.db, [new.id])
    assert anchors.links_to(ctx.db, ("store",), "a.py", 5) == ([], 0)
