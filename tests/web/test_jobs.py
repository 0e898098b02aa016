from nested_memory import tasks
from nested_memory.store import jobs
from nested_memory.store.jobs import Job
from scripts.harness.model_server import Failure
from scripts.harness.worker import drain


def test_a_job_is_started_and_followed_to_its_end(model, reader, home, ctx, remember):
    remember("We chose SQLite")
    assert "Distill 1 pending note now" in reader.get("/jobs").text
    queued = reader.post("/compress", layer=1)
    assert "queued" in queued.text and "No worker is running" in queued.text
    assert "data-live" in queued.html

    home.run("worker", "--once")
    done = reader.follow(reader.get("/jobs"), "Distill L1 into L2")
    assert "done 1 of 1" in done.text and "tokens" in done.text and "job.started" in done.text
    assert "New memories" in done.text
    assert done.listed() == ["We chose SQLite"]
    assert "data-live" not in done.html


def test_a_failed_job_shows_its_cause(model, reader, home, remember):
    model.default = Failure(401, "authentication_error")
    remember("We chose SQLite")
    reader.post("/compress")
    home.run("worker", "--once")
    page = reader.get("/jobs")
    assert page.all("span", "failed") and "401" in page.all("p", "failed")[0].text


def test_a_waiting_job_is_not_pushed_off_the_list(reader, ctx):
    jobs.insert(ctx.db, Job(kind="compress", args={"layer": 2}, done=30, total=120))
    for _ in range(40):
        jobs.insert(ctx.db, Job(kind="backup", status="done", finished_at=ctx.now()))
    page = reader.get("/jobs")
    assert [name.strip() for name in page.listed()] == ["Distill L2 into L3"]
    assert "30 of 120" in page.text


def test_a_global_note_is_distilled_from_within_a_project(reader, ctx, remember):
    remember("We decided to answer in English.")
    assert "Distill 1 pending note" in reader.get("/jobs", project="shop").text
    job_id = reader.post("/compress", project="shop").all("code", "soft")[0].text
    drain(tasks.Runner(ctx))
    assert reader.get("/job", id=job_id).listed() == ["We decided to answer in English."]


def test_the_list_says_why_a_job_made_nothing(reader, ctx, remember):
    remember("We chose SQLite", layer=2)
    reader.post("/compress", layer=2)
    drain(tasks.Runner(ctx))
    text = reader.get("/jobs").text
    assert "No new memory" in text and "No model" in text
