"""Make turns of the messages of a host that gives each an id."""

from collections.abc import Iterator

from nested_memory.capture import echoes, messages
from nested_memory.capture.events import Private, Role, Turn, digest


def of(
    source: str, role: Role, said: str, message_id: str, timestamp: str
) -> Iterator[Turn | Private]:
    """Yield the message as a turn, unless it has none of the speaker's own words."""
    yield from echoes.private_words(role, said)
    if words := messages.own_words(said):
        identity = digest(role == "assistant", messages.identifying(words), message_id)
        yield Turn(role, words, messages.parse_time(timestamp), source, (identity,))
