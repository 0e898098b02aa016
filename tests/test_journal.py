"""The journal, the handoff, and outcomes that come back."""

import json
import shutil
import time
from datetime import UTC, date, datetime, timedelta

import pytest

from scripts.harness import transcripts
from scripts.harness.model_server import Answer, document
from tests.driver import Conversation

NEXT_STEP = "What is left to check is the on_miss callback."
FIX = (
    "Found it: on_miss deleted the entry while another thread read it. A lock in cache.py fixes it."
)
PLAN = (
    "# Currency plan\n1. Add the column\n2. Backfill\n3. Convert prices\n4. Drop the euro default"
)
WRITTEN = {
    "goal": "Fix the cache",
    "outcome": "Eviction is ruled out.",
    "next": "Check the callback.",
}


@pytest.fixture
def repo(user):
    return user.repository("https://example.com/acme/shop.git")


def work(user, request="Speed up the orders page", result="The index is in.", path="orders.py"):
    talk = user.start()
    talk.prompt(request)
    talk.edit(path)
    talk.reply(result)
    return talk


def hunt(user):
    talk = work(user, "The cache raises KeyError under load", "I raised the TTL.", "cache.py")
    talk.say("still fails", "I turned eviction off, which did not help either.")
    talk.prompt("no luck")
    talk.edit("cache.py")
    talk.reply(f"I reverted both attempts. {NEXT_STEP}")
    talk.say("gotta run", "No problem, see you later!")
    talk.say("thx", "You're welcome!")
    talk.end()
    return talk


def commit(talk):
    talk.prompt("commit")
    talk.run("git commit -am 'Add the index'", "[main 1a2b3c4] Add the index\n 1 file changed")
    talk.reply("Committed.")


def handoff(user):
    return user.start().told.partition("## Unfinished work")[2]


def entries(user, *options):
    return user.json("journal", *options)["entries"]


# The handoff


def test_the_handoff_has_the_next_step_and_not_the_goodbye(user, repo):
    hunt(user)

    told = handoff(user)

    assert "KeyError" in told and NEXT_STEP in told and "cache.py" in told
    assert "welcome" not in told and "see you" not in told


@pytest.mark.parametrize("later", ["why does the release workflow fail?", "发布流程为什么失败了？"])
def test_the_outcome_of_a_bare_yes_is_told_with_the_request_before_it(user, repo, later):
    talk = work(user)
    talk.say(later, "The workflow reads the tag from github.ref, which is empty. Shall I fix it?")
    talk.prompt("yes")
    talk.edit("release.yml")
    talk.reply("The workflow now takes the tag from the release event.")
    talk.end()

    assert f"Last asked: {later} | Outcome: The workflow now takes" in handoff(user)


@pytest.mark.parametrize("asked", ["Which Python version is this?", "tell me the Python version"])
@pytest.mark.parametrize("branch", ["main", "cache"])
def test_a_passing_question_leaves_the_handoff_alone(user, repo, asked, branch):
    repo.git("checkout", "-B", branch)
    hunt(user)
    user.say(asked, "It is 3.12.")

    assert NEXT_STEP in handoff(user)


@pytest.mark.parametrize(
    "parting",
    [
        (
            "I have to pick up the kids, let's continue tomorrow at 9",
            "Sounds good, enjoy the evening!",
        ),
        ("can we stop here?", "Of course. Have a nice evening, and see you tomorrow."),
        ("今日はここまでにします", "お疲れさまでした。また明日お会いしましょう。"),
    ],
)
def test_no_goodbye_takes_the_place_of_the_result(user, repo, parting):
    talk = work(user, "Fix the cache", NEXT_STEP)
    talk.say(*parting)
    talk.end()

    assert NEXT_STEP in handoff(user) and parting[1] not in handoff(user)


def test_neither_questions_nor_another_small_task_close_open_to_dos(user, repo):
    repo.git("checkout", "-b", "cache")
    talk = work(user, "The cache raises KeyError", "Eviction is ruled out.", "cache.py")
    talk.todos([], ["Check on_miss"])
    talk.reply(NEXT_STEP)
    repo.git("checkout", "main")
    talk.say("is main up to date?", "Yes.")
    talk.end()
    repo.git("checkout", "cache")
    user.say("remind me where we were", f"The cache raises KeyError. {NEXT_STEP}")
    for number in range(5):
        user.say(f"Is ruff {number} installed?", "No.")
    work(user, "Fix the typo", "Fixed.", "README.md").end()

    assert "Next: Check on_miss" in handoff(user)


def test_an_edit_after_the_commit_is_unfinished(user, repo):
    talk = user.start()
    talk.prompt("Commit what we have, then start on refunds")
    talk.run("git commit -am Orders", "[main 1a2b3c4] Orders")
    talk.edit("refunds.py")
    talk.reply("Refunds have a model, and no endpoint yet.")
    talk.end()

    assert "no endpoint yet" in handoff(user)


def test_a_scripts_question_is_no_work(user, repo):
    talk = user.start()
    talk.write(transcripts.prompt("Write a commit message", entrypoint="sdk-cli"))
    talk.reply("Add the index to the orders table")
    talk.end()

    assert (handoff(user), entries(user)) == ("", [])


def test_rules_that_were_only_noted_are_no_work(user, repo):
    talk = user.start()
    talk.say("From now on, write commit messages in English", "Understood.")
    talk.say("Remember: back up the database before a deploy", "Noted.")
    talk.end()

    assert (handoff(user), entries(user, "--unfinished")) == ("", [])


def test_what_a_script_said_is_still_recalled(user):
    talk = user.start()
    said = "We keep the invoices in Postgres 16, because we need row locks."
    talk.write(transcripts.prompt(said, entrypoint="sdk-cli"))
    talk.reply()
    talk.end()

    assert "row locks" in user.start().prompt("Do we keep the invoices in Postgres?")


def test_committed_work_on_the_trunk_is_finished(user, repo):
    talk = work(user)
    commit(talk)
    talk.end()

    [entry] = entries(user)
    assert (handoff(user), entry["unfinished"]) == ("", False)
    assert entry["commits"] == ["1a2b3c4 Add the index"]
    assert "The index is in." in entry["outcome"]


@pytest.mark.parametrize("subject", ["Add the index (#88)", "Merge pull request #88 from acme/x"])
def test_unfinished_work_is_told_with_what_was_merged_since(user, repo, subject):
    talk = work(user)
    talk.prompt("open a PR")
    talk.run("gh pr create --fill", "https://example.com/acme/shop/pull/88")
    talk.todos([], ["Remove the worktree after the merge"])
    talk.reply("It awaits your review.")
    talk.end()
    later = datetime.now(UTC) + timedelta(hours=1)

    repo.commit("Prepare for #88 (#880)", at=later)
    assert "Merged since" not in handoff(user)

    repo.commit(subject, at=later)
    assert "Remove the worktree after the merge | " in handoff(user)
    assert "Merged since: #88" in handoff(user)


def test_work_is_finished_once_the_user_commits_its_files(user, repo):
    work(user).end()

    repo.commit("Something else", {"logo.py": "x"})
    assert "orders page" in handoff(user)
    repo.commit("Add the index", {"orders.py": "x"})
    assert handoff(user) == ""


def test_a_later_conversation_takes_the_work_over(user, repo):
    hunt(user)
    talk = work(user, "Go on with the callback", FIX, "cache.py")
    commit(talk)
    talk.end()

    assert (handoff(user), entries(user, "--unfinished")) == ("", [])


def test_unfinished_work_on_the_trunk_outlasts_one_other_task_and_not_two(user, repo):
    hunt(user)
    seen = []
    for name in ("logo", "footer"):
        talk = work(user, f"Change the {name}", "Changed.", f"{name}.py")
        commit(talk)
        talk.end()
        seen.append(NEXT_STEP in handoff(user))

    assert seen == [True, False]


def test_the_trunk_names_other_branches_until_they_are_merged_or_deleted(user, repo):
    for name in ("orders", "invoices", "spike"):
        repo.git("checkout", "-b", name, "main")
        repo.commit(name, {f"{name}.py": "x"})
        work(user, f"Rework the {name}", "Half of it is done.", f"{name}.py").end()
    repo.git("checkout", "main")
    repo.git("branch", "-D", "spike")

    [line] = [each for each in handoff(user).splitlines() if each.startswith("- ")]
    assert "orders" in line and "invoices" in line and "spike" not in line

    repo.git("merge", "--squash", "orders")
    repo.git("commit", "-m", "Rework it")
    assert "invoices" in handoff(user) and "orders" not in handoff(user)
    repo.git("checkout", "orders")
    assert handoff(user) == ""


def test_a_branch_without_a_commit_is_not_merged_by_catching_up(user, repo):
    repo.git("checkout", "-b", "cache")
    hunt(user)
    repo.git("checkout", "main")
    repo.commit("More", {"a.py": "a"})
    assert "cache" in handoff(user)
    repo.git("checkout", "cache")
    repo.git("merge", "main")

    assert NEXT_STEP in handoff(user)


@pytest.mark.parametrize("move", [("branch", "-m", "part2"), ("checkout", "-b", "part2")])
def test_the_handoff_follows_a_rename_or_a_fork(user, repo, move):
    repo.git("checkout", "-b", "cache")
    hunt(user)
    repo.git(*move)
    repo.commit("More", {"a.py": "a"})

    assert NEXT_STEP in handoff(user)
    user.work()
    assert NEXT_STEP in handoff(user)
    repo.git("checkout", "-b", "another", "main")
    assert handoff(user) == ""


def test_a_request_without_a_reply_is_no_claim_about_the_work(user, repo):
    talk = work(user)
    talk.prompt("Now try a partial index on orders.status")
    talk.end()

    told = handoff(user)
    assert "partial index" in told and "The index is in." in told
    assert "no reply" not in told and "unanswered" not in told


def test_another_repository_hears_what_is_left_for_it(user):
    api, web, theirs = user.at("api"), user.at("web"), user.at("theirs")
    api.repository("https://example.com/acme/shop-api.git")
    web.repository("https://example.com/acme/shop-web.git")
    theirs.repository("https://example.com/globex/shop-web.git")
    work(api, "Rename it", "I renamed the secret column. shop-web must still send `total`.").end()

    assert "must still send `total`" in handoff(web) and "secret" not in handoff(web)
    assert handoff(theirs) == ""


# After a compaction or /clear


@pytest.mark.parametrize("lose", [lambda talk: talk.start("compact"), lambda talk: talk.clear()])
def test_a_conversation_gets_its_own_work_back_beside_another(user, repo, lose):
    ours = work(user)
    ours.say("For this task, keep the public signatures", "Understood.")
    ours.approve(PLAN)
    ours.todos(["Add the column"], ["Backfill"])
    ours.reply("The column is there.")
    hunt(user)

    told = lose(ours).told

    for part in ("orders page", "keep the public signatures", "Drop the euro", "Next: Backfill"):
        assert part in told
    assert "on_miss" not in told


def test_a_plan_outlasts_one_clear_after_another(user, repo):
    first = work(user)
    first.approve(PLAN)
    first.reply("Phase 1 is done.")
    second = first.clear()
    second.prompt("Do phase 2")
    second.edit("backfill.py")
    second.reply("The backfill has run, so phase 2 is done.")

    told = second.clear().told

    assert "Drop the euro default" in told and "phase 2 is done" in told


def test_a_turn_that_is_captured_after_the_clear_comes_with_the_first_prompt(user, repo):
    talk = work(user)
    talk.approve(PLAN)
    talk.hook("SessionEnd", reason="clear")
    later = Conversation(user).start("clear")
    user.work()

    assert ["Drop the euro" in later.prompt("go on") for _ in range(2)] == [True, False]


def test_a_limit_outlasts_the_requests_of_a_long_conversation(user, repo):
    talk = work(user)
    for number in range(40):
        talk.prompt(
            f"Now rework the handler number {number}, in the way that we did the one before"
        )
        talk.edit(f"handler{number}.py")
        talk.reply("Reworked.")
        if number == 18:
            talk.say("no new deps", "Understood.")
    user.work()

    assert "no new deps" in talk.start("compact").told


def test_clearing_finished_work_starts_clean(user, repo):
    talk = work(user)
    commit(talk)
    hunt(user)

    assert "- [" not in talk.clear().told


# Outcomes


def test_an_error_that_returns_brings_the_fix_and_no_dead_end(user, repo):
    hunt(user)
    talk = work(user, "Go on with the cache KeyError", FIX, "cache.py")
    commit(talk)
    talk.say("bye", "Goodbye!")
    talk.end()

    told = user.start().prompt("The cache KeyError is back, what fixed it?")

    assert FIX in told
    assert "TTL" not in told and "left to check" not in told and "Goodbye" not in told


@pytest.mark.parametrize("with_model", [False, True])
def test_a_plan_comes_back_with_how_far_it_got(user, repo, model, with_model):
    if with_model:
        user.home.use_model(model)
        entry = {"goal": "Add currencies", "outcome": "Phase 2 is done.", "next": "Phases 3 and 4"}
        model.default = Answer({"memories": [], "journal": entry})
    repo.git("checkout", "-b", "currency")
    talk = user.start()
    talk.prompt("Support more than one currency")
    talk.approve(PLAN)
    talk.todos(["Add the column", "Backfill"], ["Convert prices", "Drop the euro default"])
    talk.reply("Phase 2 is done.")
    talk.end()

    later = user.start()
    told = later.told + later.prompt("do phase 4 of the currency plan")

    assert "4. Drop the euro default" in told and "Done: Add the column; Backfill" in told


def test_a_pull_requests_number_brings_its_conversation(user, repo):
    talk = work(user)
    talk.prompt("open a PR")
    talk.run("gh pr create --fill", "https://example.com/acme/shop/pull/88")
    talk.reply("It is open.")
    commit(talk)
    talk.end()

    assert "The index is in." in user.start().prompt("address the comments on PR 88")
    assert user.start().prompt("address the comments on PR 89") == ""
    assert user.start().prompt("see https://example.com/pallets/flask/pull/88") == ""
    assert entries(user)[0]["references"] == ["#88"]


def test_the_prompt_commit_recalls_nothing(user, repo):
    talk = work(user)
    commit(talk)
    talk.end()

    assert user.start().prompt("commit") == ""


# With a model


@pytest.fixture
def writing(user, model):
    user.home.use_model(model)
    model.default = Answer({"memories": [], "journal": WRITTEN})
    return model


def test_a_model_writes_the_entry_in_the_request_that_it_gets_anyway(user, repo, writing):
    talk = hunt(user)

    assert len(writing.requests) == 1
    assert "Eviction is ruled out. | Next: Check the callback." in handoff(user)

    done = WRITTEN | {"outcome": "A lock fixed it.", "next": ""}
    writing.default = Answer({"memories": [], "journal": done})
    talk.start("resume").say("Check the callback now", FIX)
    talk.end()

    assert "Eviction is ruled out" in document(writing.requests[-1])["journal"]
    assert [each["outcome"] for each in entries(user)] == ["A lock fixed it."]
    assert handoff(user) == ""


def test_an_entry_that_is_called_wrong_is_not_handed_on(user, repo, writing):
    hunt(user)
    user.nmem("wrong", user.id_of("Eviction is ruled out", layer=1))

    assert handoff(user) == ""


def test_what_a_model_wrote_travels_as_a_fact_does(user, repo, writing):
    remote, other = user.remote(), user.machine("laptop")
    hunt(user)
    user.sync(remote)
    other.sync(remote)

    assert "Check the callback." in handoff(other) and "cache.py" in handoff(other)
    assert not other.files_with("on_miss")


@pytest.mark.parametrize("exchanges", [False, True])
def test_what_quotes_the_conversation_travels_as_exchanges_do(user, repo, exchanges):
    user.configure(sync_exchanges=exchanges)
    remote, other = user.remote(), user.machine("laptop")
    talk = work(user)
    talk.todos([], ["Batch the backfill"])
    talk.reply("The backfill is slow.")
    talk.end()
    user.sync(remote)
    other.sync(remote)

    assert ("Next: Batch the backfill" in handoff(other)) is exchanges


def test_a_forget_reaches_the_entry_the_to_dos_and_what_was_told(user, repo, writing):
    writing.default = Answer({"journal": WRITTEN | {"outcome": "Zanzibar is the customer."}})
    talk = work(user, "Fix the export that the customer Zanzibar needs")
    talk.todos([], ["Write to Zanzibar"])
    talk.reply("The export works again.")
    talk.end()
    assert "Zanzibar" in handoff(user)

    user.nmem("forget", user.id_of("Fix the export", layer=1), "--yes")

    assert user.files_with("Zanzibar") == []
    assert "works again" in entries(user)[0]["outcome"]


# Listing


def test_the_journal_lists_by_day_branch_and_state(user, repo):
    for days, branch in ((9, "old"), (1, "orders"), (0, "main")):
        repo.git("checkout", "-B", branch)
        talk = user.start()
        talk.ago = timedelta(days=days)
        talk.prompt(f"Work on {branch}")
        talk.edit(f"{branch}.py")
        talk.reply("It is done.")
        if branch == "main":
            commit(talk)
        talk.end()
    weekday = f"{date.today() - timedelta(days=1):%A}"

    def listed(*options):
        return [each["branch"] for each in entries(user, *options)]

    assert listed() == ["main", "orders", "old"]
    assert listed("--since", weekday) == listed("--since", "3 days ago") == ["main", "orders"]
    assert listed("--since", "yesterday", "--until", "yesterday") == ["orders"]
    assert listed("--until", f"{date.today() - timedelta(days=9):%b %d}") == ["old"]
    assert listed("--branch", "old") == ["old"]
    assert listed("--unfinished") == ["orders", "old"]
    assert "- Work on orders (orders, unfinished" in user.nmem("journal", "--since", "last month")
    assert entries(user.at("elsewhere")) == []
    assert len(user.at("elsewhere").tool("journal", project="all")["entries"]) == 3


@pytest.mark.parametrize(
    ("day", "message"), [("someday", "since takes a day"), ("03/04/2026", "ambiguous")]
)
def test_a_day_that_cannot_be_read_is_refused(user, day, message):
    assert message in user.nmem("journal", "--since", day, exits=2)


def test_one_conversation_is_given_in_order(user, repo):
    talk = hunt(user)

    exchanges = user.tool("journal", conversation=talk.id)["exchanges"]

    assert [each["content"].split()[1] for each in exchanges] == [
        "The",
        "still",
        "no",
        "gotta",
        "thx",
    ]
    assert NEXT_STEP in user.nmem("journal", talk.id)
    assert "no conversation" in user.at("elsewhere").tool("journal", conversation=talk.id)


@pytest.fixture(params=["Asia/Tokyo", "America/Los_Angeles"])
def zone(request, user, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", request.param)
        time.tzset()
        yield
    time.tzset()


def test_days_are_local(user, zone, model):
    times = {"early": datetime(2026, 12, 21, 1), "late": datetime(2026, 12, 21, 23)}
    times |= {"before": datetime(2026, 12, 20, 23), "after": datetime(2026, 12, 22, 1)}
    rows = [
        {"content": f"{k} note", "created_at": v.astimezone(UTC).isoformat()}
        for k, v in times.items()
    ]
    rows.append({"content": "dated note", "created_at": "2026-12-21"})
    path = user.folder / "notes.jsonl"
    path.write_text("\n".join(map(json.dumps, rows)))
    user.nmem("import", path, "--no-distill")

    for query in ("note", "", "*"):
        found = user.tool("search", query=query, since="2026-12-21", until="2026-12-21")["results"]
        assert {each["content"] for each in found} == {"early note", "late note", "dated note"}

    user.home.use_model(model)
    user.say("The launch is tomorrow")
    assert document(model.requests[0])["inputs"][0]["at"][:13] == f"{datetime.now():%Y-%m-%dT%H}"


@pytest.mark.parametrize("hooks_saw_it", [True, False])
def test_a_conversation_in_a_removed_worktree_belongs_to_the_repository(user, repo, hooks_saw_it):
    user.add("Orders are kept for ten years")
    tree = user.home.path / "orders"
    repo.git("worktree", "add", "-b", "orders", tree)
    talk = user.at("orders").start()
    talk.write(transcripts.prompt("Speed up the orders page", gitBranch="orders"))
    talk.write(transcripts.reply("The index is in."))
    shutil.rmtree(tree)
    repo.git("worktree", "prune")
    talk.user = user

    if hooks_saw_it:
        talk.end()
    else:
        user.nmem("capture", "--all", "--yes")
        user.work()

    assert [each["goal"] for each in entries(user)] == ["Speed up the orders page"]


def test_why_has_the_very_text_that_was_told(user, repo):
    hunt(user)
    talk = user.start()

    assert [each["text"] for each in user.json("why", talk.id)["events"]] == [talk.told]
