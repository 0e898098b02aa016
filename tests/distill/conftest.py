from dataclasses import replace

import pytest

from tests.distill.playing import run_job


@pytest.fixture
def compress(ctx):
    """Run a compress job to its end in this process, under changed settings if any are given."""

    def run(layer=1, *, project=None, auto_l4=None, **settings):
        changed = replace(ctx, settings=replace(ctx.settings, **settings))
        return run_job(changed, project=project, layer=layer, auto_l4=auto_l4)

    return run
