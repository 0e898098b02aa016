"""The replies hold what their exported types declare."""

from typing import get_args, get_origin, get_type_hints, is_typeddict

import nested_memory
from nested_memory import NestedMemory, tasks
from scripts.harness.worker import drain


def assert_fits(value, declared):
    if is_typeddict(declared):
        fields = get_type_hints(declared)
        assert declared.__required_keys__ <= set(value) <= set(fields), declared
        for name, each in value.items():
            assert_fits(each, fields[name])
    elif get_origin(declared) is list:
        for each in value:
            assert_fits(each, *get_args(declared))
    elif declared in (str, int, bool):
        assert isinstance(value, declared)


def test_each_reply_has_the_fields_of_its_exported_type(home):
    with NestedMemory(project="shop") as memory:

        def call(name, *arguments, expected, **options):
            reply = getattr(memory, name)(*arguments, **options)
            assert_fits(reply, getattr(nested_memory, expected))
            return reply

        text = "We decided that Redis listens on port 6379."
        note = call("add", text, tags="a", source="s", entities=["Redis"], expected="AddReply")
        call("compress", expected="CompressReply")
        with memory.context() as ctx:
            drain(tasks.Runner(ctx))
        fact = call("compress_status", expected="StatusReply")["new_memory_id"]
        call("update", fact, content="Redis listens on 6380.", pinned=True, expected="UpdateReply")
        call("get", note["id"], expected="GetReply")
        call("search", "redis", history=True, explain=True, expected="SearchReply")
        call("list", limit=1, expected="ListReply")
        call("entities", expected="EntitiesReply")
        call("stats", expected="StatsReply")
        call("jobs", expected="JobsReply")
        call("move", note["id"], project="global", expected="MoveReply")
        call("forget_many", note["id"], dry_run=True, expected="ForgetPreview")
        call("forget", fact, expected="ForgetReply")
