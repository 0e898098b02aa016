"""Turn text into terms, in the same way for a memory and for a query.

A change in what comes out needs a new `indexing.VERSION`.
"""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain

from nested_memory.text import english

FUNCTION_MARK = "_"
"""Opens the term of a function word, so that "us" stays apart from the stem of "use"."""
SPELLING_MARK = "="

# Patterns for other scripts take milliseconds to compile, so `re` does it when one is first met.
_ASCII_WORD = re.compile(r"[CcFf]#|\w{1,64}(?:['.-]\w{1,64}){0,7}(?:\+\+)?", re.ASCII)
_CJK = (  # Thai and Lao, Myanmar, Khmer, kana, Han, Hangul
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005\u3041-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7a3"
    "\U00020000-\U0003ffff"
)
_LETTER = "[\\w\u0900-\u0963\u0966-\u0dff]"  # `\w` lacks the vowel signs of Indic scripts.
_EMOJI = "[\u2600-\u27bf\U0001f300-\U0001f3fa\U0001f400-\U0001faff]"
_ANY_WORD = _ASCII_WORD.pattern.replace(r"\w", _LETTER) + f"|{_EMOJI}"
_ACCENTS = "[\u0300-\u036f\u0591-\u05bd\u064b-\u065f\u00ad]"
_PLAIN = str.maketrans("’øØłŁđĐı", "'oOlLdDi")
_CODE_SIGN = re.compile(r"[a-z](?:[A-Z]|[_.][a-z])")
_PART_BREAK = re.compile(r"['._-]+|(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")

# Particles and question words of Chinese, Japanese and Korean.
_FUNCTION_CHARACTERS = frozenset(
    "的了是在和与吗呢吧啊么什哪谁怎这那我你们请のはがをにでとかもへすま은는이가을를에"
)
# And their endings, which most sentences share.
_PAIRS = """
    多少 多久 如何 为什 么样
    です ます でし まし ませ せん した して する され れる てい いる ない くだ ださ さい
    どこ どう いつ なぜ
    습니 니다 니까 합니 입니 됩니 나요 어요 아요 해요 세요 예요 한다 된다 있다 었다 했다 하는
    에서 으로 어디 어떻 떻게 언제 누구 무엇
"""
_FUNCTION_PAIRS = frozenset(_PAIRS.split())
_UNITS = frozenset({"ms", "s", "sec", "m", "min", "h", "d", "k", "kb", "mb", "gb", "tb", "px"})
_LOWER_CASE = "abcdefghijklmnopqrstuvwxyz"


def fold(text: str) -> str:
    """`text` without accents and width variants. Letter case stays: it parts identifiers."""
    if text.isascii():
        return text
    bare = re.sub(_ACCENTS, "", unicodedata.normalize("NFKD", text))
    return unicodedata.normalize("NFC", bare).translate(_PLAIN)


def words(text: str) -> list[str]:
    """Words and identifiers as written. A run of a script without spaces is one word."""
    text = fold(text)
    if text.isascii():
        return _ASCII_WORD.findall(text)
    if not any("\u0e00" <= sign < "\u2000" or sign >= "\u3000" for sign in set(text)):
        return re.findall(_ANY_WORD, text)
    found: list[str] = []
    for position, piece in enumerate(re.split(f"([{_CJK}]+)", text)):
        found += [piece] if position % 2 else re.findall(_ANY_WORD, piece)
    return found


def terms(text: str) -> list[str]:
    return list(chain.from_iterable(map(_stems if text.isascii() else terms_of, words(text))))


def key_terms(text: str) -> set[str]:
    """The terms that say what a text is about."""
    return {term for term in terms(text) if not is_function(term)}


def terms_of(word: str) -> Sequence[str]:
    """The terms of one word. Those of an identifier are its parts, then the whole."""
    return _characters_and_pairs(word) if is_cjk(word) else _stems(word)


def spellings(text: str) -> list[str]:
    """A term for each identifier as it is spelt, which tells `getUser` from `get_user`."""
    if not _CODE_SIGN.search(text):
        return []
    return [SPELLING_MARK + word.casefold() for word in words(text) if _CODE_SIGN.search(word)]


def is_cjk(word: str) -> bool:
    return word[0] >= "\u0e00" and bool(re.match(f"[{_CJK}]", word))


def is_number(word: str) -> bool:
    """Versions count: 3.11.7."""
    return word.replace(".", "").isdigit()


def is_particle(sign: str) -> bool:
    return sign in _FUNCTION_CHARACTERS


def is_function(term: str) -> bool:
    return term[0] == FUNCTION_MARK


def _characters_and_pairs(run: str) -> list[str]:
    """With no dictionary to find the words in a run, every sign and every pair stands for one."""
    signs = [FUNCTION_MARK + sign if sign in _FUNCTION_CHARACTERS else sign for sign in run]
    pairs = [run[start : start + 2] for start in range(len(run) - 1)]
    return signs + [FUNCTION_MARK + pair if _is_grammar(pair) else pair for pair in pairs]


def _is_grammar(pair: str) -> bool:
    return pair in _FUNCTION_PAIRS or _FUNCTION_CHARACTERS.issuperset(pair)


@lru_cache(maxsize=30_000)
def _stems(word: str) -> tuple[str, ...]:
    lower = word.casefold()
    if lower in english.FUNCTION_WORDS:
        return (_term(lower),)
    base, apostrophe, ending = word.rpartition("'")
    if apostrophe and ending.lower() in ("s", "d", "m", "t", "ll", "re", "ve"):
        return _stems(base)
    if lower.endswith("++"):
        return (*_stems(word[:-2]), lower) if len(word) > 3 else (lower,)
    if is_number(lower):
        return (lower,)
    number = lower.rstrip(_LOWER_CASE)
    if is_number(number) and (unit := lower.removeprefix(number)) in _UNITS:  # 250ms
        return (number, unit, lower) if len(unit) > 1 else (number, lower)
    parts = [part.casefold() for part in _PART_BREAK.split(word) if part]
    terms = tuple(map(_term, [*parts, "".join(parts)] if len(parts) > 1 else parts))
    version = lower.lstrip(_LOWER_CASE + "-_")
    if "." in version[1:] and is_number(version):  # v5.4.2, python3.11
        return (version,) if lower == f"v{version}" else (*terms[:-1], version, terms[-1])
    return terms


def _term(word: str) -> str:
    if word in english.FUNCTION_WORDS:
        return FUNCTION_MARK + word.replace("'", "")
    return english.stem(word) if word.isascii() and word.isalpha() else word
