"""What the worker is doing. The pages poll themselves for progress."""

from starlette.responses import Response

from nested_memory.store import jobs, rows
from nested_memory.web.visit import PAGE_SIZE, Visit


def list_jobs(visit: Visit) -> Response:
    with visit.memory.context() as ctx:
        recent = jobs.recent(ctx.db, PAGE_SIZE)
        unfinished = jobs.unfinished(ctx.db)[:PAGE_SIZE]
    finished = [job for job in recent if job.finished]
    return visit.page("jobs.html", jobs=[*unfinished, *finished], stats=visit.memory.stats())


def show_job(visit: Visit) -> Response:
    report = visit.memory.compress_status(visit["id"])
    with visit.memory.context() as ctx:
        job = jobs.get(ctx.db, report["job_id"] or "")
        made = [rows.get(ctx.db, each) for each in report["new_memory_ids"][-PAGE_SIZE:]]
    return visit.page("job.html", job=job, report=report, made=list(filter(None, made)))


def compress(visit: Visit) -> Response:
    job = visit.memory.compress(layer=visit["layer"] or 1)
    return visit.redirect("/job", id=job["job_id"])
