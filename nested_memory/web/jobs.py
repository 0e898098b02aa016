"""What the worker is doing. These pages poll themselves for progress."""

from starlette.responses import Response

from nested_memory.job import JobCounts, JobJson
from nested_memory.web.page_request import PAGE_SIZE, PageRequest


def list_jobs(request: PageRequest) -> Response:
    """Show the unfinished jobs, however old, and then the newest."""
    with request.browse() as browser:
        ledger = browser.ledger()
        ledger.sort(key=lambda job: (job["status"] != "running", bool(job["finished_at"])))
        jobs = [(job, _why_nothing(job, browser.job_counts(job))) for job in ledger[:PAGE_SIZE]]
    return request.page("jobs.html", jobs=jobs, stats=request.memory.stats())


def show_job(request: PageRequest) -> Response:
    job = request.memory.compress_status(request["id"])
    with request.browse() as browser:
        made = browser.existing(job["new_memory_ids"][-PAGE_SIZE:])
    return request.page("job.html", job=job, made=made, note=_why_nothing(job, job) or job["hint"])


def compress(request: PageRequest) -> Response:
    job = request.memory.compress(layer=request["layer"] or 1)
    return request.redirect("/job", id=job["job_id"])


def _why_nothing(job: JobJson, counts: JobCounts) -> str:
    """Explain a compress job that ended with no new memory. Return nothing for any other."""
    if (job["kind"], job["status"]) != ("compress", "done") or counts.get("created"):
        return ""
    if job["progress"]["total"]:
        cause = "What it read was known already, or held nothing lasting."
    else:
        cause = "It found nothing pending that it could distill."
    return f"No new memory. {cause} {job['hint'] or ''}".strip()
