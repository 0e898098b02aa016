"""Stand in for Huey's consumer, in this thread and on a clock that is passed in."""

from nested_memory import tasks


def drain(runner):
    """Run all that can run now."""
    app = runner.huey(runner.ctx.db)
    for task in app.read_schedule():
        app.enqueue(task)
    tasks.dispatch(runner.ctx)
    while task := app.dequeue():
        task.execute()
