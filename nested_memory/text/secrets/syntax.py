"""The patterns for what follows a name: a separator, and then a value."""

_QUOTE = r"""(?:\\{0,3}["'`]|&quot;)"""
_SPACE = r"[ \t]{0,80}+"
_SEPARATOR = (
    # A field or an element of its own: `name: X` above `value: …`, a plist, XML.
    rf"(?P<field>(?:{_QUOTE})?(?:,| \{{| type=.\w{{1,20}}+.| {{1,80}}+#.{{0,80}}+)?"
    rf"\s{{1,80}}+(?:{_QUOTE})?(?i:value|default)"
    rf"(?:{_QUOTE})?{_SPACE}[:=]{_SPACE}"
    r"|</key>\s{0,80}+<string>"
    r"|[\"']?(?: \w{1,40}+=\"[^\"]{0,200}+\"){0,3}+>\s{0,80}+(?=\S[^<\n]{0,500}+\s{0,80}+</))"
    # YAML, with the value on the next line.
    rf"|(?P<block>:{_SPACE}(?:[|>][+-]?{_SPACE})?\r?\n(?P<indent>{_SPACE}))"
    # The same line: `=` with or without a type, `:`, a verb or a default, or only space.
    rf"|(?:{_QUOTE})?(?:\]|\*\*)?(?:"
    rf"(?P<equals>(?:\??: ?[\w&\[\]| ]{{1,30}}| string)?{_SPACE}(?::=|\?=|=>|=(?!=)){_SPACE}|:-)"
    rf"|(?P<colon>{_SPACE}(?::(?!:)|：)(?:\*\*)?{_SPACE})"
    r"|(?P<verb>(?: (?:for|of|on|to|für|de)(?: [\w.@-]{1,40}+){1,3}?)?"
    r"(?: (?:is now|is|was|to|ist|lautet|est|es|é)\b:?|'s|:| [—–-]| ->| →) "
    r"| ?(?:是|为|は|는|은) ?"
    rf"|[\"']?[)\]]? (?:\|\|=?|\?\?=?|or) (?=[\"'])"
    rf"|(?<=[\"']),{_SPACE}(?=[\"'])|\((?=[\"'])|{_SPACE}\| )"
    r"|(?<![`\"'])(?P<space>[ \t]{1,80}+(?:\\\r?\n[ \t]{0,80}+)?))"
)
UNQUOTED = r"""(?:(?!\\[n"]|</|[&;,]\w{1,30}=|;[\w ]{1,30}=)[^\s"'`\u2000-\uffff]|["'](?=\w))"""
READ = 100
"""So much of an unquoted value is judged. All of it is removed."""
_VALUE = (
    rf"""(?:[bfrN@]?(?P<quote>"{{3}}|{_QUOTE})"""
    r"(?P<quoted>(?:(?!(?P=quote))(?:\\.|.)){1,4000}+)(?P=quote)"
    rf"""|["'`]?(?P<bare>{UNQUOTED}{{1,{READ}}}+))"""
)
ASSIGNED = f"(?:{_SEPARATOR}){_VALUE}"
BLOCK_LINES = r"(?:\r?\n[ \t]++[^\s:]++(?=\r?\n|$))*+"
_GENERATED = r"[\w+/=.~-]{12,4000}+"
# Code puts much between a name and its value: line breaks, brackets, constructors, YAML's tags.
WRAPPED = (
    r"""["']?(?:\[\d{0,4}+\]|\])?(?:: ?[\w&\[\]]{1,30}+)?"""
    rf"{_SPACE}(?::=|=>|[:=])(?:\s{{0,80}}+(?:[(\[\\]|(?:new )?[\w.:]{{1,40}}+\(|\]byte\()){{0,4}}+"
    rf"""\s{{0,80}}+(?:b?["']|\"\"\"\s{{0,80}}+)(?P<quoted>{_GENERATED})"""
    rf"""(?:["'],\s{{0,80}}+["']{_GENERATED})*+(?=\s{{0,80}}+["'](?!:))"""
    rf"|(?:: !!\w{{1,10}}+ |><!\[CDATA\[|(?i:%3D))(?P<bare>{_GENERATED})"
)
