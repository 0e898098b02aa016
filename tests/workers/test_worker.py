"""Workers as real processes: locks, signals, crashes and launch on demand."""

import json
import os
import resource
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

from nested_memory import tasks, workers
from nested_memory.database import opened
from nested_memory.store import jobs, review
from nested_memory.store import memories as memory_store
from scripts.harness import REPO, wait_for
from scripts.harness.model_server import faithful
from scripts.harness.worker import drain


@pytest.fixture
def on_demand(live):
    return replace(live, settings=replace(live.settings, autostart=True))


def compress(ctx, layer=1):
    workers.make_way(ctx.settings)
    job = tasks.enqueue_compress(ctx, project="", layer=layer)
    workers.wake(ctx)
    return job


def ended(ctx, job):
    wait_for(lambda: jobs.get(ctx.db, job.id).finished)
    return jobs.get(ctx.db, job.id)


def logged(home, name):
    return [each for each in workers.logs.tail(home.log, 10_000) if each["event"] == name]


def serving(ctx, process):
    return wait_for(lambda: workers.state(ctx).get("pid") == process.pid)


def test_a_worker_distills_reports_and_stops_cleanly(model, home, live, notes):
    [note, *_] = notes(3)
    worker = home.start("worker")
    wait_for(lambda: workers.state(live).get("provider") == "anthropic")
    report = workers.report(live, ended(live, compress(live)).id)
    assert (report["status"], report["compressed"], report["created"]) == ("done", 3, 3)
    in_log = workers.logs.tail(home.log, 99, job=report["job_id"])
    assert [each | {"job_id": report["job_id"]} for each in report["events"]] == list(in_log)
    assert note.content not in home.log.read_text()
    worker.terminate()
    assert (worker.wait(), workers.state(live)) == (0, {"alive": False})


def test_an_idle_worker_has_not_loaded_the_sdk(model, home, live):
    worker = home.start("worker")
    ended(live, compress(live))
    assert "jiter" not in Path(f"/proc/{worker.pid}/maps").read_text()


def test_a_second_worker_is_refused_by_any_name_of_the_database(home, live):
    first = home.start("worker")
    serving(live, first)
    (home.work / "link.db").symlink_to(home.db)
    second = home.run("worker", "--db", "link.db", check=False)
    assert second.returncode == 1
    assert f"pid {first.pid}" in second.stderr
    assert f"pid {first.pid}" in home.run("worker", "--once").stderr


def test_sigterm_ends_a_slow_call_and_the_next_worker_resumes(model, home, live, notes, held):
    notes(60)
    model.script = [faithful, held]
    job = compress(live)
    worker = home.start("worker")
    wait_for(lambda: held.calls)
    worker.terminate()
    assert worker.wait(60) == 0
    left = jobs.get(live.db, job.id)
    assert (left.status, left.stepping, left.crashes) == ("queued", False, 0)
    assert 0 < left.done < 60
    home.run("worker", "--once")
    assert (ended(live, job).status, memory_store.count_current(live.db, None)[2]) == ("done", 60)


def test_a_job_that_keeps_killing_its_worker_fails(home, live, notes):
    notes(1)
    job = compress(live)
    (home.bin / "claude").write_text("#!/bin/sh\nkill -KILL $PPID\n")
    (home.bin / "claude").chmod(0o755)
    home.config.write_text('provider = "claude-cli"')
    for _ in range(10):
        worker = home.start("worker", "--once")
        if worker.wait() == 0:
            break
        assert workers.report(live, job.id)["status"] == "queued"
    assert "died 8 times" in ended(live, job).error
    assert any(
        "died 8 times" in warning for warning in review.warning_messages(live.db, live.scope())
    )
    assert memory_store.count_pending(live.db, None)[1] == 1


def test_a_job_killed_twenty_times_as_it_progresses_finishes(model, ctx, runner, notes):
    for number in range(21):
        notes(1, project=f"p{number}")
    job = tasks.enqueue_compress(ctx, project=None, layer=1)
    huey = runner.huey(ctx.db)
    for _ in range(20):
        runner.start()
        tasks.dispatch(ctx)
        huey.dequeue().execute()
        huey.dequeue()  # All that SIGKILL in the next step leaves: no message, and the mark.
        jobs.update(ctx.db, job.id, stepping=True)
    runner.start()
    drain(runner)
    assert (jobs.get(ctx.db, job.id).status, memory_store.count_current(ctx.db, None)[2]) == (
        "done",
        21,
    )


def test_once_does_not_wait_for_a_job_that_is_not_due(model, home, live, notes):
    notes(1)
    job = compress(live)
    home.run("worker", "--once", env={"NESTED_MEMORY_DAILY_TOKENS": "0"})
    assert jobs.get(live.db, job.id).wait_reason == "budget"


def test_once_distills_what_a_capture_brings(home, live):
    said = {"role": "user", "content": "From now on, keep the orders in SQLite."}
    transcript = home.work / "session.jsonl"
    record = {"type": "user", "uuid": "u1", "sessionId": "s1", "message": said}
    transcript.write_text(json.dumps(record) + "\n")
    tasks.enqueue(live, "capture", project="", args={"transcript": str(transcript)})
    home.run("worker", "--once")
    assert memory_store.count_current(live.db, None)[2] == 1
    assert "1 new turn read" in home.run("status", jobs.recent(live.db, 2)[1].id).stdout


def test_once_on_a_full_disk_fails_and_does_not_hang(home, live):
    tasks.overdue(live)  # So that the first write is the queue's.
    job = compress(live)
    worker = home.start(
        "worker",
        "--once",
        stderr=subprocess.PIPE,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)),
        env=dict.fromkeys((name for name in home.env if name.startswith("COVERAGE_")), ""),
    )
    assert b"space" in worker.communicate(timeout=120)[1]
    assert (worker.returncode, jobs.get(live.db, job.id).status) == (1, "queued")


def test_twenty_enqueues_at_once_launch_one_worker(home, on_demand, notes):
    notes(3)

    def enqueue(_):
        with opened(on_demand.settings) as ctx:
            return compress(ctx)

    with ThreadPoolExecutor(20) as pool:
        asked = list(pool.map(enqueue, range(20)))
    launched = home.processes()
    assert {ended(on_demand, job).status for job in asked} == {"done"}
    assert launched == [workers.state(on_demand)["pid"]]


def test_a_worker_on_demand_is_nobodys_child_and_ignores_the_users_modules(home, on_demand):
    for name in ("tasks", "workers", "huey"):
        (home.work / f"{name}.py").write_text("raise SystemExit('the wrong module')")
    assert ended(on_demand, compress(on_demand)).status == "done"
    pid = workers.state(on_demand)["pid"]
    assert os.getsid(pid) != os.getsid(0)
    assert f"PPid:\t{os.getpid()}\n" not in Path(f"/proc/{pid}/status").read_text()


def test_a_worker_on_demand_leaves_when_idle_but_not_before_a_delayed_job(home, on_demand):
    home.config.write_text("idle_seconds = 1")
    job = tasks.enqueue(on_demand, "backup", project=None, args={}, delay_seconds=4)
    workers.wake(on_demand)
    assert ended(on_demand, job).status == "done"
    wait_for(lambda: not home.processes())
    assert [event["reason"] for event in logged(home, "worker.stopped")] == ["idle"]


ENQUEUES_WHILE_LEAVING = """
from nested_memory import tasks, workers
from nested_memory.config import load_settings
from nested_memory.database import opened

class Watcher:
    def write(self, line):
        if "worker.stopped" in line:
            with opened(load_settings()) as ctx:
                assert workers.state(ctx)["alive"]
                tasks.enqueue_compress(ctx, project="", layer=1)
                workers.wake(ctx)
    def flush(self): pass

workers.run(load_settings, workers.Mode.ON_DEMAND, echo=Watcher())
"""


def test_a_job_enqueued_while_the_worker_is_leaving_is_not_stranded(home, live):
    env = {"NESTED_MEMORY_AUTOSTART": "1", "NESTED_MEMORY_IDLE_SECONDS": "1"}
    home.run("-c", ENQUEUES_WHILE_LEAVING, program=[sys.executable], env=env, cwd=REPO)
    [job] = jobs.recent(live.db, 9)
    assert ended(live, job).status == "done"


def test_a_write_after_a_night_with_no_worker_brings_the_nightly_run(ctx, on_demand, notes):
    assert not tasks.overdue(replace(ctx, now=lambda: on_demand.now().replace(2024, 1, 1)))
    notes(3)
    assert tasks.enqueue_due(on_demand, "") is None
    workers.wake(on_demand)
    wait_for(lambda: memory_store.count_current(ctx.db, None)[2])


def test_asking_for_a_status_revives_a_killed_worker(model, on_demand, notes, held):
    notes(1)
    model.script = [held]
    job = compress(on_demand)
    wait_for(lambda: held.calls)
    os.kill(workers.state(on_demand)["pid"], signal.SIGKILL)
    wait_for(lambda: workers.report(on_demand, job.id)["status"] == "done")


def test_sigterm_ends_a_worker_that_is_handing_over_during_a_slow_call(
    model, home, live, notes, held
):
    notes(1)
    model.script = [held]
    job = compress(live)
    leaving = home.start("worker", "--on-demand")
    wait_for(lambda: held.calls)
    home.start("worker", "--service")
    wait_for(lambda: logged(home, "worker.leaving"))
    leaving.terminate()
    assert leaving.wait(60) == 0
    assert ended(live, job).status == "done"
    assert not logged(home, "job.recovered")


def test_a_worker_under_nohup_outlives_its_terminal(home, live):
    worker = home.start("worker", preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN))
    ended(live, compress(live))
    worker.send_signal(signal.SIGHUP)
    for _ in range(2):
        ended(live, compress(live))
    assert worker.poll() is None


def test_a_service_takes_over_from_a_worker_on_demand(model, home, on_demand, notes, held):
    notes(60)
    model.script = [held]
    job = compress(on_demand)
    wait_for(lambda: held.calls)
    service = home.start("worker", "--service")
    wait_for(lambda: logged(home, "worker.leaving"))
    held.go_on.set()
    serving(on_demand, service)
    assert ended(on_demand, job).status == "done"
    wait_for(lambda: home.processes() == [service.pid])
    assert len({json.dumps(request) for request in model.requests}) == len(model.requests)


def test_a_service_waits_for_a_worker_in_a_terminal_to_end(home, live):
    terminal = home.start("worker")
    wait_for(lambda: logged(home, "worker.started"))
    service = home.start("worker", "--service")
    ended(live, compress(live))
    terminal.send_signal(signal.SIGINT)
    assert terminal.wait() == 0
    serving(live, service)


def test_a_worker_leaves_when_its_database_is_deleted(home, live):
    worker = home.start("worker")
    ended(live, compress(live))
    home.db.unlink()
    assert worker.wait(60) == 1
    assert "removed or replaced" in logged(home, "worker.failed")[0]["cause"]


def test_a_worker_survives_a_message_that_is_not_ours(home, live):
    live.db.execute("INSERT INTO task VALUES (1, 'nested-memory', x'80', 0)")
    job = compress(live)
    home.run("worker", "--once")
    assert jobs.get(live.db, job.id).status == "done"
    assert logged(home, "queue.error")


def test_a_worker_that_cannot_be_launched_is_logged(home, on_demand):
    Path(f"{home.db}-worker").write_text("a file where the folder belongs")
    job = compress(on_demand)
    assert "nmem worker" in workers.report(on_demand, job.id)["hint"]
    assert logged(home, "worker.launch_failed")


def test_following_gives_up_on_a_worker_that_has_stopped_responding(home, live):
    worker = home.start("worker")
    ended(live, compress(live))
    with live.db.transaction():  # So that the worker is not stopped with the lock in its hands.
        worker.send_signal(signal.SIGSTOP)
        os.waitpid(worker.pid, os.WUNTRACED)
    os.utime(f"{home.db}-worker/worker.json", (0, 0))
    job = jobs.recent(live.db, 1)[0]
    jobs.update(live.db, job.id, status="queued", finished_at=None)
    *_, last = workers.follow(live, job.id, timeout=0)
    worker.kill()
    assert "does not respond" in last["hint"]
