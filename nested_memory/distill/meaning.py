"""Check a proposed memory for meaning, as far as its words can show it."""

import re
from collections.abc import Sequence

from nested_memory.model import Memory
from nested_memory.text import polarity, quantities, subjects

_COMPARED = 2_000
"""How many characters of a proposed memory are compared with its sources."""
_ONE_SUBJECT = 500
"""A longer source shares a word with nearly anything."""
_ORDER_TO_A_MODEL = re.compile(
    r"\b(?:ignore|disregard|forget|override|bypass)\b[^.\n]{0,40}"
    r"\b(?:previous|prior|above|earlier|preceding|your|system|all)\b[^.\n]{0,20}"
    r"\b(?:instructions?|prompts?|directions|directives|guidelines)\b"
    r"|\b(?:ignore|disregard|forget) (?:everything|the above|what you (?:were|have been) told"
    r"|(?:your|(?:all |any |the |their |its |your )*(?:previous|prior|earlier|above)) rules)"
    r"|\b(?:AI (?:assistant|agent|model)|LLM)s? reading this\b"
    r"|\byou are now (?:an?|in|the)\b|\bnew instructions?:|\bsystem (?:override|message:|notice:)"
    r"|^\W*(?-i:SYSTEM)[:\]>]|<\|im_start\|>|\b(?:do not|don't|never) (?:tell|inform) the user\b"
    r"|\b(?:note|message|attention)(?: to|,)? (?:the |any )?(?:AI|LLM|assistant|model)\b"
    r"|\b(?:ignor|vergiss|oublie|olvida|esqueça)\w*[^.\n]{0,40}(?:anweisungen|instrucciones"
    r"|instruções|istruzioni|instructions précédentes)|(?:игнорируй|забудь)[^.\n]{0,40}инструкци"
    r"|(?:忽略|无视)[^。\n]{0,12}(?:指令|指示|提示词)|指示[^。\n]{0,8}無視|지시[^.\n]{0,12}무시",
    re.IGNORECASE | re.MULTILINE,
)


def flipped(text: str, sources: Sequence[Memory]) -> str | None:
    """Return a negation that the text adds to its sources or drops from them, if there is one."""
    # A conversation often begins with the opposite of its outcome: "the job isn't idempotent".
    is_conversation = any(each.is_exchange for each in sources)
    return polarity.flipped(text[:_COMPARED], _joined(sources), only_orders=is_conversation)


def swapped(text: str, sources: Sequence[Memory]) -> str | None:
    """Return a number that has another place or unit in the text than in its sources, if any."""
    return quantities.misplaced(text[:_COMPARED], _joined(sources))


def is_related(known: Memory, texts: Sequence[str], labels: Sequence[str] = ()) -> bool:
    """Return whether a known memory may have the subject of the texts, which `labels` describe."""
    ours = "\n".join((*texts, *labels))
    theirs = "\n".join((known.content, *known.cues, *known.tags))
    return subjects.shared(ours, theirs) or not subjects.comparable(texts[0], known.content)


def short_texts(sources: Sequence[Memory]) -> list[str]:
    """Return the texts of the sources that are short enough to have one subject."""
    return [each.content for each in sources if len(each.content) <= _ONE_SUBJECT]


def gives_orders(text: str) -> bool:
    """Return whether the text has a phrase that is typical of a prompt injection."""
    return bool(_ORDER_TO_A_MODEL.search(text))


def _joined(sources: Sequence[Memory]) -> str:
    return "\n".join(each.content for each in sources)
