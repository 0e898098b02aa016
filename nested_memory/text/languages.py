"""Function words and stems for languages other than English, Chinese, Japanese and Korean.

The libraries load when a text first needs them, so English text costs one set lookup.
Words come in folded, as `terms.fold` leaves them.
"""

import re
from collections.abc import Sequence
from functools import cache

from nested_memory.text import english

# These share the Latin script with English, so only the words around it tell whether "war" or
# "bin" is a function word. Each is recognised by its commonest words that English lacks.
_COMMONEST = {
    "catalan": "amb aquest aquesta dels el els es la les perque que una per pero",
    "czech": "aby ale byl jak jako je jsem jsme jsou kdyz ktery na nebo neni proto protoze se ze",
    "danish": "af det den er fordi har hvis hvorfor ikke jeg kan med og pa skal som til vi",
    "dutch": "aan dat de deze dit een en geen het ik maar niet omdat ook voor waarom wij zijn",
    "finnish": "ei etta ja jos kanssa koska kun mika miksi mutta myos ole oli ovat se tama",
    "french": """
        au aux avec c'est ce cette dans de des du elle en est et il je la le les mais ne nous parce
        pas pourquoi qu'il que qui sont sur un une vous
    """,
    "german": """
        aber auch auf bei bitte das dass dem den der des ein eine einen es fur haben ich ist mit
        nicht noch oder sich sie sind und von warum weil wenn wie wir wird zu
    """,
    "hungarian": "az csak egy es ez hogy kell meg mert miert mint nem nincs vagy van",
    "indonesian": "ada akan atau dan dari dengan di ini itu kami karena kita saya tidak untuk yang",
    "italian": "che con dei del della di gli il la le nel non perche piu questo si sono un una",
    "norwegian": "av det den er fordi har hvis hvorfor ikke jeg kan med og pa skal som til vi",
    "polish": "ale bo czy dla dlaczego jak jest na nie oraz poniewaz przez sie tego ze zeby",
    "portuguese": "ao da das de dos ele em esta isso mas na nao os para por porque que se um uma",
    "romanian": "cu de din este la nu pe pentru sa si sunt un deoarece aceasta",
    "spanish": """
        al como con de del el en es esta la las lo los para pero por porque que se un una y
    """,
    "swedish": "ar att av det den eftersom har inte jag kan med och pa ska som varfor vi",
    "turkish": "ama bir biz bu cok cunku daha degil gibi icin ile mi nasil neden olarak ve veya",
    "vietnamese": """
        cac cho chung cua cung duoc khi khong la mot nay neu nhung toi trong va vi voi
    """,
}
_MARKERS = {language: frozenset(words.split()) for language, words in _COMMONEST.items()}
_ANY_MARKER = frozenset[str]().union(*_MARKERS.values())
_ONLY_ENGLISH = english.FUNCTION_WORDS.difference(
    ("a", "also", "am", "an", "as", "at", "do", "for", "i", "in", "is", "me", "no", "on", "so")
) - {"of", "to", "was", "we", "will"}
_CERTAIN = 4
"""So many different markers show a language even beside a pasted English log."""

# Each other script, by its range: its Snowball stemmer, and its lists of stop words.
_SCRIPTS = (
    ("\u0370", "\u03ff", "greek", ("greek",)),
    ("\u0400", "\u04ff", "russian", ("russian", "ukrainian", "bulgarian")),
    ("\u0530", "\u058f", "armenian", ()),
    ("\u0590", "\u05ff", None, ("hebrew",)),
    ("\u0600", "\u06ff", "arabic", ("arabic",)),
    ("\u0900", "\u097f", "hindi", ("hindi",)),
    ("\u0980", "\u09ff", None, ("bengali",)),
    ("\u0b80", "\u0bff", "tamil", ()),
)
# What the library's lists lack. Persian and Urdu go by their script, with Arabic.
_ADDITIONS = {
    "arabic": """
        لأن لأنه لأنها لماذا ماذا كيف هل نحن أنا أنت ليس ليست إلى أين متى لذلك يجب سوف
        و در به از که این آن را با است برای یک ما من تا هم نیست چون زیرا چرا اما یا اگر
        کا کی کے کو میں سے پر نے ہے ہیں اور یہ وہ ہم نہیں کیونکہ کیوں کہ لیکن بھی تھا
    """,
    "bengali": "এবং ও এই এটি এটা সে আমি আমরা না নয় কারণ কেন কি কী যে জন্য থেকে কিন্তু যদি হয় করে আছে",
    "hindi": "क्योंकि क्यों क्या कैसे हम हमें हमने इसलिए अगर चाहिए",
    "ukrainian": "що не це бо тому чому і й та або якщо",
}
_ARABIC_ARTICLE = "^(?:[وف]?(?:[بك]?ال|لل))?"


def detect(words: Sequence[str]) -> tuple[str, ...]:
    """Return the Latin-script languages that fit best, or none if the words may be English."""
    lower = {word.lower() for word in words if not is_acronym(word)}
    if len(lower & _ANY_MARKER) < (2 if is_english(lower) else 1):
        return ()
    hits = {language: len(lower & markers) for language, markers in _MARKERS.items()}
    most = max(hits.values())
    # One marker may be a locale or a flag, as in "ls -la", unless it is a long one.
    evident = most > 1 or any(len(word) > 3 for word in lower & _ANY_MARKER)
    if most >= _CERTAIN or (evident and most > len(lower & _ONLY_ENGLISH)):
        return tuple(language for language, count in hits.items() if count == most)
    return ()


def is_english(lower_case_words: set[str]) -> bool:
    return not _ONLY_ENGLISH.isdisjoint(lower_case_words)


def is_acronym(word: str) -> bool:
    """Return whether the word is written as MIT, DER and DES are, which are no function words."""
    return len(word) > 1 and word.isupper()


def of_script(word: str) -> tuple[str, ...]:
    """Return the languages whose stop words apply to a word in a script other than Latin."""
    return next((names for first, last, _, names in _SCRIPTS if first <= word[0] <= last), ())


def stop_words(language: str) -> list[str]:
    """Return the language's function words, unfolded."""
    import stop_words as library

    ours = f"{_COMMONEST.get(language, '')} {_ADDITIONS.get(language, '')}".split()
    if language in (
        "bengali",
        "vietnamese",
    ):  # It lacks one, and is too broad for the other.
        return ours
    theirs: list[str] = library.get_stop_words(language)
    if language == "turkish":  # Its list is Latin-5 that was read as Latin-1.
        theirs = [word.translate(str.maketrans("ýþð", "ışğ")) for word in theirs]
    return ours + theirs


def stem(word: str, language: str | None = None) -> str:
    """Return the stem of a lower-case word in this language, or else in that of its script."""
    language = language or next((name for a, z, name, _ in _SCRIPTS if a <= word[0] <= z), None)
    if language is None or language not in _stemmers():
        return word
    import Stemmer

    if language == "arabic":  # Only after the article is a first letter never taken for a prefix.
        definite = re.sub(_ARABIC_ARTICLE, "ال", word, count=1)
        return str(Stemmer.Stemmer(language).stemWord(definite)).removeprefix("ال") or word
    return str(Stemmer.Stemmer(language).stemWord(word)) or word  # No thread may share a stemmer.


@cache
def _stemmers() -> frozenset[str]:
    import Stemmer

    return frozenset(Stemmer.algorithms())
