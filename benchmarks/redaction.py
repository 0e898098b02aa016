"""Count the secrets that are left and the plain texts changed: `python -m benchmarks.redaction`.

Files given as arguments are taken as plain text, and each line of theirs that changes is counted.
"""
