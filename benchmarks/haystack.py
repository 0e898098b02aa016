"""Large databases with natural word frequencies, and questions with known answers in them."""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from itertools import pairwise

from nested_memory.model import Json
from scripts.harness.samples import Corpus, Question

_TURNS_IN_A_SESSION = 24
_NEW_WORDS = 0.02


def questions(conversations: Sequence[Corpus]) -> list[Question]:
    """Theirs, with the evidence where `memories` puts it."""
    found, offset = [], 0
    for corpus in conversations:
        for text, evidence in corpus.questions:
            found.append(Question(text, frozenset(offset + position for position in evidence)))
        offset += len(corpus.memories)
    return found


def memories(conversations: Sequence[Corpus], size: int) -> Iterator[Json]:
    """The real turns, then made-up ones: the answers are the oldest rows, and win no tie."""
    real = [memory for corpus in conversations for memory in corpus.memories]
    yield from real[:size]
    chance = random.Random(0)
    followers = _followers([memory["content"] for memory in real])
    for number in range(size - len(real)):
        session = number // _TURNS_IN_A_SESSION
        at = datetime(2022, 1, 1, tzinfo=UTC) + timedelta(hours=session * 7 % (3 * 8_760))
        yield {
            "content": _babble(followers, chance),
            "source": f"chat_{session}",
            "created_at": at.isoformat(),
        }


def new_notes(conversations: Sequence[Corpus], count: int) -> list[str]:
    """Made-up turns other than those in `memories`."""
    followers = _followers([m["content"] for corpus in conversations for m in corpus.memories])
    chance = random.Random(1)
    return [_babble(followers, chance) for _ in range(count)]


def _followers(texts: Sequence[str]) -> dict[str, list[str]]:
    """For each word, those that follow it. The empty word opens and closes a text."""
    followers = defaultdict(list)
    for text in texts:
        for word, follower in pairwise(["", *text.split(), ""]):
            followers[word].append(follower)
    return followers


def _babble(followers: dict[str, list[str]], chance: random.Random) -> str:
    """A walk through the word pairs. New words give it the long tail that real text has."""
    words, word = [], ""
    while word := chance.choice(followers[word]):
        words.append(word)
        if chance.random() < _NEW_WORDS:
            rank = int(1_000_000 ** chance.random())
            words.append("z" + "".join("abdegiknou"[int(digit)] for digit in str(rank)))
    return " ".join(words)
