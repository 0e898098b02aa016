"""What search knows about English: function words, short forms, irregular forms and stems."""

from functools import cache
from pathlib import Path

from nested_memory.text import porter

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


def stem(word: str) -> str:
    """Return the stem of a lower-case ASCII word."""
    return _fixed(porter.stems(_BASE_FORMS.get(word, word))[0])


@cache
def common_stems() -> frozenset[str]:
    """Return the stems of everyday words, which a small database cannot tell from rare ones."""
    words = Path(__file__).with_name("common_words.txt").read_text(encoding="utf-8")
    return frozenset(map(_fixed, porter.stems(words)))


def _fixed(stemmed: str) -> str:
    """Unify a last y and i: Porter makes "deploi" of "deploy", but "deploy" of "deployment"."""
    return stemmed[:-1] + "i" if stemmed.endswith("y") else stemmed
