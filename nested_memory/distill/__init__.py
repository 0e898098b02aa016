"""Distillation: turn what is pending in one layer into memories of the next.

One step is one batch: `batches` picks it, `steps` makes the metered call, `checks` judges the
reply, and `applying` stores what passed.
"""
