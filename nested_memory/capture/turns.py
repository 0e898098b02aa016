"""Make turns of the messages of one conversation, for readers whose host gives each an id."""

from collections.abc import Iterator

from nested_memory.capture import messages
from nested_memory.capture.echoes import Echoes
from nested_memory.capture.events import Role, Turn, digest


class Turns:
    """Follows a conversation, since a reply is masked by what its prompt withheld."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._echoes = Echoes()

    def of(self, role: Role, said: str, message_id: str, timestamp: str) -> Iterator[Turn]:
        """Yield the message as a turn, unless it has none of the speaker's own words."""
        if not said:
            return
        self._echoes.hear(role, said)
        if words := messages.own_words(said):
            identity = digest(role == "assistant", messages.identifying(words), message_id)
            at = messages.parse_time(timestamp)
            yield Turn(role, self._echoes.masked(words), at, self._source, (identity,))
