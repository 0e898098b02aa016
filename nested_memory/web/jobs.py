"""What the worker is doing. The pages poll themselves for progress."""

from starlette.responses import Response

from nested_memory import workers
from nested_memory.store import jobs
from nested_memory.store import memories as memory_store
from nested_memory.web.page_request import PAGE_SIZE, PageRequest


def list_jobs(visit: PageRequest) -> Response:
    """The unfinished jobs, however old, and then the newest."""
    with visit.memory.context() as ctx:
        ledger = workers.recent(ctx, jobs.KEPT_JOBS)
    ledger.sort(key=lambda job: (job["status"] != "running", bool(job["finished_at"])))
    return visit.page("jobs.html", jobs=ledger[:PAGE_SIZE], stats=visit.memory.stats())


def show_job(visit: PageRequest) -> Response:
    job = visit.memory.compress_status(visit["id"])
    with visit.memory.context() as ctx:
        made = [memory_store.get(ctx.db, each) for each in job["new_memory_ids"][-PAGE_SIZE:]]
    return visit.page("job.html", job=job, made=list(filter(None, made)))


def compress(visit: PageRequest) -> Response:
    job = visit.memory.compress(layer=visit["layer"] or 1)
    return visit.redirect("/job", id=job["job_id"])
