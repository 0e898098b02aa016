"""The operation that reads a repository's commit messages."""

from nested_memory import tasks, workers
from nested_memory.api.base import Client
from nested_memory.api.types import ImportGitReply
from nested_memory.errors import InvalidInput


class HistoryOperations(Client):
    def import_git(self) -> ImportGitReply:
        """Keep the current branch's commits that give a reason, now. No model is called."""
        from nested_memory.anchors import checking

        with self.context() as ctx:
            if ctx.checkout is None:
                raise InvalidInput(
                    "The working folder is not in a git repository of this project, so there "
                    "are no commits to read. Run this inside the repository."
                )
            if not ctx.project:
                raise InvalidInput("Commits belong to their project, and cannot be global.")
            report = checking.read_history(ctx, ctx.checkout, again=True)
            checking.check(ctx, ctx.checkout)
            tasks.enqueue_due(ctx, ctx.project)
            workers.wake(ctx)
            return {
                "format": "git",
                "project": ctx.project,
                "commits": report.read,
                "imported": report.added,
                "duplicates": report.known,
                "reverted": report.reverted,
                "notes": checking.limits(ctx.checkout, report),
            }
