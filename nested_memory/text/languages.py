"""Function words and stems: English first, then the other languages with spaces."""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import Stemmer

# What search knows about English: function words, short forms, irregular forms and stems.


_FUNCTION_WORDS = """
    a about above after again against all also am an and any anything are aren't as at be because
    been before being below between both but by can can't cannot could couldn't did didn't do does
    doesn't doing don't done down during each either else ever few for from further had hadn't has
    hasn't have haven't having he her here hers herself him himself his how i if in into is isn't it
    its itself just let many may me might more most much must my myself no nor not now of off on
    once only onto or other our ours ourselves out over own please same shall she should shouldn't
    so some something such than that the their theirs them themselves then there these they this
    those through to too under until up upon us very via was wasn't we were weren't what when where
    whether which while who whom whose why will with within without won't would wouldn't yet you
    your yours yourself
"""
FUNCTION_WORDS = frozenset(_FUNCTION_WORDS.split())

# Words that frame a question more than they name its subject. Here and below: stems.
_LIGHT = """
    accord anyon current describ get go happen kind know like make long mention need new particular
    particularli recent rememb remind sai sort specif still take tell thing think type us usual
    variou wai want
"""
LIGHT = frozenset(_LIGHT.split())

# Short forms that software people use for the same thing.
_SYNONYMS = """
    app,applic arg,argument auth,authent config,configur cert,certif cred,credenti
    db,databas dep,depend dev,develop dir,directori,folder doc,document env,environ js,javascript
    k8s,kubernet lib,librari max,maximum min,minut param,paramet perf,perform
    pg,postgr,postgresql prod,product repo,repositori ts,typescript var,variabl
"""
SYNONYMS = {
    word: [other for other in group if other != word]
    for group in (entry.split(",") for entry in _SYNONYMS.split())
    for word in group
}

# Forms that no suffix rule reaches, each after its base. Those that are often another word
# ("left", "bit", "rose", "lay") are left out.
_IRREGULAR = """
    become:became begin:began,begun bend:bent bind:bound bite:bitten blow:blew,blown
    break:broke,broken bring:brought build:built burn:burnt buy:bought catch:caught child:children
    choose:chose,chosen,choice,choices come:came deal:dealt decide:decision,decisions die:died,dying
    dig:dug draw:drew,drawn dream:dreamt drink:drank,drunk drive:drove,driven eat:ate,eaten
    fail:failure,failures fall:fell,fallen feed:fed feel:felt fight:fought find:found
    fly:flew,flown,flies foot:feet forbid:forbade,forbidden forget:forgot,forgotten
    freeze:froze,frozen get:got,gotten give:gave,given go:went,gone,goes grow:grew,grown hang:hung
    hear:heard hide:hid,hidden hold:held index:indices keep:kept know:knew,known lead:led
    learn:learnt lend:lent life:lives lose:lost make:made man:men mean:meant meet:met mouse:mice
    override:overrode,overridden overwrite:overwrote,overwritten pay:paid person:people
    rebuild:rebuilt rewrite:rewrote,rewritten ride:rode,ridden run:ran say:said see:saw,seen
    seek:sought sell:sold send:sent shoot:shot show:shown sing:sang,sung sit:sat sleep:slept
    speak:spoke,spoken spend:spent stand:stood steal:stole,stolen stick:stuck swim:swam,swum
    take:took,taken teach:taught tell:told think:thought throw:threw,thrown tooth:teeth
    understand:understood wake:woke,woken wear:wore,worn win:won woman:women write:wrote,written
    add:added,adding
"""
_BASE_FORMS = {
    form: base
    for base, _, forms in (entry.partition(":") for entry in _IRREGULAR.split())
    for form in forms.split(",")
}


def english_stem(word: str) -> str:
    """Return the stem of a lower-case ASCII word."""
    return _porter([_BASE_FORMS.get(word, word)])[0]


@cache
def common_stems() -> frozenset[str]:
    """Return the stems of everyday words, which a small database cannot tell from rare ones."""
    words = Path(__file__).with_name("common_words.txt").read_text(encoding="utf-8")
    return frozenset(_porter(words.split()))


def _porter(words: list[str]) -> list[str]:
    """Stem words. A last y becomes i, or "deploy" and "deployment" would not meet."""
    stems = Stemmer.Stemmer("porter", 0).stemWords(words)  # No thread may share a stemmer.
    stems = (stem if len(word) > 2 else word for word, stem in zip(words, stems, strict=True))
    return [each[:-1] + "i" if each.endswith("y") else each for each in stems]


# Function words and stems for languages other than English, Chinese, Japanese and Korean.
#
# The stop words load when a text first needs them, so English text costs one set lookup.
# Words come in folded, as `terms.fold` leaves them.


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
    "polish": "ale bo czy dla dlaczego jak na nie oraz poniewaz przez sie tego ze zeby",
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
_ONLY_ENGLISH = FUNCTION_WORDS.difference(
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
    if language in ("bengali", "vietnamese"):  # It lacks one, and is too broad for the other.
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
    if language == "arabic":  # Only after the article is a first letter never taken for a prefix.
        definite = re.sub(_ARABIC_ARTICLE, "ال", word, count=1)
        return str(Stemmer.Stemmer(language).stemWord(definite)).removeprefix("ال") or word
    return str(Stemmer.Stemmer(language).stemWord(word)) or word


@cache
def _stemmers() -> frozenset[str]:
    return frozenset(Stemmer.algorithms())
