"""The fact that the tests of sharing use, and the file that it becomes."""

from scripts.harness.machines import git

REFUNDS = "Call `issue_refund` in billing/refunds.py only with an idempotency key."
RULE = ".claude/rules/call-issue-refund-in-billing-refunds.md"


def commit(repository):
    git(repository, "add", "--all")
    git(repository, "commit", "--message", "Change")
