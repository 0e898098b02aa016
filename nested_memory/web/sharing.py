"""Show a memory as a rule or skill, and write it to the repository once the user agrees."""

from starlette.responses import Response

from nested_memory.errors import InvalidInput
from nested_memory.web.page_request import PageRequest


def offer_share(request: PageRequest) -> Response:
    # The files go to the repository in which `nmem ui` runs, whichever project is being browsed.
    try:
        plan = request.root.share([request["id"]], dry_run=True)
    except InvalidInput as error:
        return request.page("share.html", plan=None, reason=str(error))
    return request.page("share.html", plan=plan, done=False)


def share(request: PageRequest) -> Response:
    return request.page("share.html", plan=request.root.share([request["id"]]), done=True)
