"""Run one tool call: check the names of its arguments, call the API, and fit the reply."""

import re
from collections.abc import Mapping

from nested_memory import validate
from nested_memory.api import NestedMemory
from nested_memory.errors import InvalidInput
from nested_memory.mcp import fitting
from nested_memory.mcp.tools import TOOLS, Tool
from nested_memory.model import Json


def call(memory: NestedMemory, name: str, given: Mapping[str, object]) -> str:
    """Run a tool, and return its reply as compact JSON."""
    if name not in TOOLS:
        raise validate.error("The tool's name", f"one of {', '.join(TOOLS)}", name)
    tool = TOOLS[name]
    arguments = _arguments(tool, given)
    memory = memory.serving("agent").in_project(arguments.pop("project", None))
    offset = validate.integer(arguments.pop("offset", 0), "offset", 0, 10**9)
    reply: Json = dict(tool.run(memory, **arguments))
    fitted = fitting.fit(fitting.from_offset(reply, offset) if name == "memory_get" else reply)
    if name == "memory_list" and "omitted" in fitted:
        # Ask for a shorter page, so that its cursor leads to what did not fit.
        return call(memory, name, arguments | {"limit": len(fitted["results"])})
    return fitting.serialise(fitted)


def _arguments(tool: Tool, given: Mapping[str, object]) -> Json:
    for name in given:
        if name not in tool.arguments:
            raise InvalidInput(
                f"{tool.name} has no argument {name[:60]!r}. It takes: {', '.join(tool.arguments)}."
            )
    arguments = {name: value for name, value in given.items() if value is not None}
    for name, value in arguments.items():
        if isinstance(value, str) and _runs_past_its_end(tool, name, value):
            raise InvalidInput(
                f"{name} runs on into the tool call's own markup, so nothing was done. Call again "
                "with each argument separate. Put markup that is meant as text in backticks."
            )
    for name in tool.required:
        if name not in arguments:
            raise InvalidInput(f"{tool.name} needs the argument {name}.")
    if "from_layer" in arguments:
        layer = validate.layer(arguments.pop("from_layer"), "from_layer")
        if validate.layer(arguments.setdefault("layer", layer)) != layer:
            raise InvalidInput("layer and from_layer disagree. Give one of them.")
    return arguments


def _runs_past_its_end(tool: Tool, name: str, value: str) -> bool:
    """Return whether a model closed this argument wrongly, and wrote the next ones inside it."""
    others = "|".join(tool.arguments)
    closing = rf"</(?:{name}|(?:\w+:)?parameter)>\s*"
    following = rf"""<(?:\w+:)?parameter name=["'](?:{others})["']>|</(?:\w+:)?invoke>"""
    prose = "".join(value.split("`")[::2])
    if f"<{name}" not in prose:  # It is no XML of the user's, which would have opened the tag.
        following += f"|<(?:{others})>"
    return bool(re.search(f"{closing}(?:{following})", prose))
