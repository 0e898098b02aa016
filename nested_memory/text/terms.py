"""Turn text into terms, in the same way for a memory and for a query.

A change in what comes out needs a new `indexing.VERSION`.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from itertools import chain, product
from operator import add

from nested_memory.text import languages

FUNCTION_MARK = "_"
"""Opens the term of a function word, so that "us" stays apart from the stem of "use"."""
SPELLING_MARK = "="
TAIL_MARK = "-"
"""Opens the term of what may be the last part of a compound, as in Datenbank|migration."""

# Patterns for other scripts take milliseconds to compile, so `re` does it when one is first met.
_ASCII_WORD = re.compile(r"[CcFf]#|\w{1,64}(?:['.-]\w{1,64}){0,7}(?:\+\+)?", re.ASCII)
_CJK = (  # Thai and Lao, Myanmar, Khmer, kana, Han, Hangul
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005\u3041-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7a3"
    "\U00020000-\U0003ffff"
)
_LETTER = "[\\w\u0900-\u0963\u0966-\u0dff]"  # `\w` lacks the vowel signs of Indic scripts.
_EMOJI = "[\u2600-\u27bf\U0001f300-\U0001f3fa\U0001f400-\U0001faff]"
_ANY_WORD = _ASCII_WORD.pattern.replace(r"\w", _LETTER) + f"|{_EMOJI}"
_ACCENTS = "(?!(?<=[иИ])\u0306)[\u0300-\u036f\u0591-\u05bd\u0640\u064b-\u065f\u093c\u00ad]"
"""With the nukta of Hindi, which many leave out. й is a letter."""
_PLAIN = str.maketrans("’øØłŁđĐı", "'oOlLdDi")
_IDENTIFIER = re.compile(r"[a-z](?:[A-Z]|[_.][a-z])")
_REFERENCE = (
    r"(?a)(?:/(?:pull|issues|merge_requests)/|\b(?i:PRs?|MR|pull request|issues?|ticket) ?[#!]?"
    r"|(?<![\w&])#(?=\d\d))([1-9]\d{0,5})\b(?![.-]\d)"
    r"|(?<![\w-])(?!(?:UTF|SHA|ISO|GPT|RFC|AES|CVE|BSD|GPL|UTC)-)([A-Z][A-Z]{1,9}-[1-9]\d{0,5})\b(?![.-]\d)"
)
_PART_BREAK = re.compile(r"['._-]+|(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")

# Particles and question words of Chinese, Japanese and Korean.
_FUNCTION_CHARACTERS = frozenset(
    "的了是在和与吗呢吧啊么什哪谁怎这那我你们请它他她也就但因为のはがをにでとかもへすま은는이가을를에"
)
_PAIRS = (
    "多少 多久 如何 为什 么样 所以 如果 可以 没有 已经 而且 或者 虽然 然后 还是 应该 它不 不会 不是"
)
_FUNCTION_PAIRS = frozenset(_PAIRS.split())
# Function words and endings of Japanese, Korean and Thai, whose letters mean nothing alone.
_SPELT_OUT = """
    です ます でし まし ませ せん した して する され れる てい いる ない くだ ださ さい
    どこ どう いつ なぜ から ので ため けど なの これ それ この その こと いの いか いた
    습니 니다 니까 합니 입니 됩니 나요 어요 아요 해요 세요 예요 한다 된다 있다 었다 했다 하는
    에서 으로 어디 어떻 떻게 언제 누구 무엇 때문 문에 지만 그리 리고 그래 래서 않기 않아 않습 우리
    เพราะ ว่า ไม่ มัน และ หรือ แต่ ที่ ของ ให้ ได้ เป็น จะ ใน กับ นี้ นั้น เรา ฉัน ผม คุณ ถ้า
    แล้ว ด้วย อยู่ ต้อง อะไร อย่างไร ไหม ครับ ค่ะ หน่อย การ ความ
"""
_SPELT_OUT_AT = f"(?=({'|'.join(_SPELT_OUT.split())}))"
_UNITS = frozenset({"ms", "s", "sec", "m", "min", "h", "d", "k", "kb", "mb", "gb", "tb", "px"})
_LOWER_CASE = "abcdefghijklmnopqrstuvwxyz"
_COMPOUND, _ENGLISH_COMPOUND = 10, 16  # The fewest letters of a word that may be one.
_SHORTEST_HEAD, _SHORTEST_TAIL = 4, 5


def fold(text: str) -> str:
    """Remove accents and width variants. Letter case stays, since it parts identifiers."""
    if text.isascii():
        return text
    bare = re.sub(_ACCENTS, "", unicodedata.normalize("NFKD", text))
    return unicodedata.normalize("NFC", bare).translate(_PLAIN)


def words(text: str) -> list[str]:
    """Return words and identifiers as written. A run of a script without spaces is one word."""
    text = fold(text)
    if text.isascii():
        return _ASCII_WORD.findall(text)
    if not any("\u0e00" <= each < "\u2000" or each >= "\u3000" for each in set(text)):
        return re.findall(_ANY_WORD, text)
    found: list[str] = []
    for position, piece in enumerate(re.split(f"([{_CJK}]+)", text)):
        found += [piece] if position % 2 else re.findall(_ANY_WORD, piece)
    return found


def terms(text: str) -> list[str]:
    found = words(text)
    if text.isascii() and not languages.detect(found):  # Most text, so it gets the fast way.
        return list(chain.from_iterable(map(_stems, found)))
    return [term for _, each in _in_context(found) for term in each]


def terms_by_word(text: str) -> Iterator[tuple[str, Sequence[str]]]:
    """Yield each word with its terms, which depend on the text's language."""
    return _in_context(words(text))


def key_terms(text: str) -> set[str]:
    """Return the terms that say what a text is about."""
    return {term for term in terms(text) if not is_function(term)}


def terms_of(word: str) -> Sequence[str]:
    """Return the terms of a word on its own. An identifier's are its parts, then the whole."""
    return _characters_and_pairs(word) if is_cjk(word) else _stems(word)


def other_forms(text: str) -> list[str]:
    """Return more terms for a stored text, for queries too short to show their language.

    They are its stems, the ends of its compounds, and its function words as ordinary words.
    """
    found = words(text)
    detected = languages.detect(found)
    lower = {word.lower() for word in found}
    shortest = _ENGLISH_COMPOUND if not detected and languages.is_english(lower) else _COMPOUND
    latin = [word for word in lower if word.isascii() and word.isalpha()]
    tails = (tail for word in latin if len(word) >= shortest for tail in _tails(word))
    forms = {TAIL_MARK + languages.english_stem(tail) for tail in tails}
    for language in detected:
        forms.update(languages.stem(word, language) for word in latin)
        forms.update(map(_term, _stop_words(detected).intersection(latin)))
    return sorted(forms.difference(terms(text))) if forms else []


def spellings(text: str) -> list[str]:
    """Return a term for each identifier as it is spelt, which tells `getUser` from `get_user`."""
    if not _IDENTIFIER.search(text):
        return []
    return [SPELLING_MARK + word.casefold() for word in words(text) if _IDENTIFIER.search(word)]


def references(text: str) -> list[str]:
    """Return the pull requests, issues and tickets that a text names, as `#88` or `SHOP-12`."""
    found = re.findall(_REFERENCE, text)
    return list(dict.fromkeys(f"#{number}" if number else ticket for number, ticket in found))


def is_cjk(word: str) -> bool:
    return word[0] >= "\u0e00" and bool(re.match(f"[{_CJK}]", word))


def is_number(word: str) -> bool:
    """Return whether the word is a number or a version, such as 3.11.7."""
    return word.replace(".", "").isdigit()


def is_particle(character: str) -> bool:
    return character in _FUNCTION_CHARACTERS


def is_function(term: str) -> bool:
    return term[0] == FUNCTION_MARK


def _in_context(found: list[str]) -> Iterator[tuple[str, Sequence[str]]]:
    stop_words = _stop_words(languages.detect(found))
    for word in found:
        if not stop_words or languages.is_acronym(word):
            yield word, terms_of(word)
            continue
        elided, _, rest = word.partition("'")
        if stop_words.issuperset(re.split("['-]", word.casefold())):
            yield word, (FUNCTION_MARK + word.casefold(),)
        else:  # The article of "l'index" is no part of the word.
            yield word, terms_of(rest if rest and elided.casefold() in stop_words else word)


@cache
def _stop_words(names: tuple[str, ...]) -> frozenset[str]:
    return frozenset(fold(" ".join(chain(*map(languages.stop_words, names)))).casefold().split())


def _tails(word: str) -> list[str]:
    return [word[start:] for start in range(_SHORTEST_HEAD, len(word) - _SHORTEST_TAIL + 1)]


def _characters_and_pairs(run: str) -> list[str]:
    """Return every character and every pair, since no dictionary finds the words of a run."""
    plain = [*run, *map(add, run, run[1:])]
    marked = _function_terms()
    found = [marked.get(each, each) for each in plain]
    spelt_out = {at for each in re.finditer(_SPELT_OUT_AT, run) for at in range(*each.span(1))}
    for at in spelt_out | {len(run) + at for at in spelt_out if at + 1 in spelt_out}:
        found[at] = FUNCTION_MARK + plain[at]
    return found


@cache
def _function_terms() -> dict[str, str]:
    """Return the term of each character and pair that is grammar wherever it stands."""
    pairs = map("".join, product(_FUNCTION_CHARACTERS, repeat=2))
    return {e: FUNCTION_MARK + e for e in (*_FUNCTION_CHARACTERS, *_FUNCTION_PAIRS, *pairs)}


@lru_cache(maxsize=30_000)
def _stems(word: str) -> tuple[str, ...]:
    lower = word.casefold()
    if lower in languages.FUNCTION_WORDS:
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
    if word in languages.FUNCTION_WORDS:
        return FUNCTION_MARK + word.replace("'", "")
    if word.isascii():
        return languages.english_stem(word) if word.isalpha() else word
    if word in _stop_words(languages.of_script(word)):
        return FUNCTION_MARK + word
    return languages.stem(word)
