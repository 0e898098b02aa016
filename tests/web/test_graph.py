from itertools import combinations

from nested_memory.api.browsing import Browser
from nested_memory.memories import writing
from nested_memory.store import lineage
from nested_memory.web import memories


def draw(ctx, memory):
    """The graph, in which no box may cover another or leave the picture."""
    graph = memories.draw(Browser(ctx, None), memory, lineage.versions(ctx.db, memory))
    for a, b in combinations(graph.boxes, 2):
        assert a.column != b.column or abs(graph.y(a) - graph.y(b)) >= graph.box_height
    assert min(map(graph.x, graph.boxes)) == min(map(graph.y, graph.boxes)) == 0
    return graph


def columns(graph):
    return {box.memory.content: box.column for box in graph.boxes if not box.more}


def test_the_graph_reaches_down_to_the_notes_and_up_to_the_top(ctx, reader, remember, distill):
    fact = distill("fact", [remember("note")])
    top = distill("profile", [distill("procedure", [fact])])
    assert columns(draw(ctx, top)) == {"profile": 0, "procedure": 1, "fact": 2, "note": 3}
    assert columns(draw(ctx, fact)) == {"profile": -2, "procedure": -1, "fact": 0, "note": 1}
    page = reader.get("/memory", id=fact.id)
    assert len(page.all("a", "box")) == 4


def test_a_note_behind_two_facts_is_drawn_once(ctx, remember, distill):
    note = remember("note")
    graph = draw(ctx, distill("procedure", [distill("a", [note]), distill("b", [note])]))
    assert (len(graph.boxes), len(graph.edges)) == (4, 4)


def test_hundreds_of_sources_fit_the_page_and_all_are_accounted_for(ctx, remember, distill):
    with ctx.db.transaction():
        facts = [distill("fact", [remember("note") for _ in range(7)]) for _ in range(49)]
        top = distill("profile", [distill("procedure", facts[n::7]) for n in range(7)])
    graph = draw(ctx, top)
    assert graph.height <= 1_200 and graph.width <= 1_048
    assert "note" in columns(graph)
    for box in graph.boxes:
        if not box.more and box.memory.layer > 1:
            assert sum(edge.end.more or 1 for edge in graph.edges if edge.start is box) == 7


def test_the_sources_that_are_not_drawn_are_a_click_away(reader, remember, distill):
    notes = [remember(f"note {n}") for n in range(40)]
    page = reader.follow(reader.get("/memory", id=distill("fact", notes).id), "34 more sources")
    second = reader.follow(page, "Next")
    assert page.listed() + second.listed() == [note.content for note in reversed(notes)]
    assert reader.follow(second, "Previous").listed() == page.listed()


def test_an_edited_fact_is_traced_through_the_version_that_had_sources(ctx, remember, distill):
    fact = distill("first", [remember("note")])
    writing.update(ctx, fact.id, "second")
    graph = draw(ctx, writing.update(ctx, fact.id, "third").memory)
    assert columns(graph) == {"third": 0, "first": 1, "note": 2}
    assert [edge.replaces for edge in graph.edges] == [True, False]


def test_imported_cycles_and_missing_sources_do_no_harm(ctx, remember, distill):
    note = remember("note")
    fact = distill("fact", [note])
    lineage.link(ctx.db, note.id, [fact.id, "never-arrived"])
    assert set(columns(draw(ctx, fact))) == {"fact", "note"}


def test_a_memory_with_no_links_says_so(reader, remember):
    assert "It has no sources" in reader.get("/memory", id=remember("Alone").id).text
