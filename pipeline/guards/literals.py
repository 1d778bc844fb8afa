"""Code, identifiers, paths, URLs and addresses must be in both questions, in the same case and order."""

import re

from pipeline.guards.language import is_english, zipf
from pipeline.guards.text import WORD, plain, position, remembered

_BACKTICKS = re.compile(r"`+([^`]+)`+")
_CODE = re.compile(
    r"""
      [_\\{}\[\]@] | \w\( | ::  | ;\w | \$[^\d\s] | \#[^\d\s] | \w\#  # punctuation that prose does not use
    | ^--?[A-Za-z] | ^[.~]*/ | ^\.[A-Za-z] | :// | /.*/ | <.*>        # flags, paths, URLs and tags
    | [A-Za-z\d]{2}\.[A-Za-z] | [A-Za-z]\.[a-z]{2,3}\b                # dotted names, but not "U.S." or "M.Tech"
    | [A-Za-z](?:[<>=*^|]|\+\+) | [<>=*^|][A-Za-z]                    # expressions
    | ^[a-z]{2,}[A-Z][a-z] | [a-z].*[A-Z].*\d | \d.*[a-z].*\d.*[A-Za-z]  # camelCase and generated ids
    """,
    re.VERBOSE,
)
_ACCENT = re.compile(r"[^\W\da-zA-Z_]")  # which English models strip
# Chinese and Korean put no space around a Latin word.
_CHUNK = re.compile(r"[^\s\u3000-\u9fff\uac00-\ud7af\uff00-\uffef¿¡]+")
_ODD_CAPITALS = re.compile(r"[a-z][A-Z]|^[A-Z]{6,}$")
_BRACKETED_SUM = re.compile(r"\([^()]*\w ?[-+*/] ?\d[^()]*\)|\(\d[^()]*[-+*/][^()]*\)")


@remembered
def _literals(text: str) -> tuple[str, ...]:
    found = [span.strip() for span in _BACKTICKS.findall(text) if span.strip()]
    for chunk in _CHUNK.findall(_BACKTICKS.sub(" ", text)):
        bare = _without_punctuation(chunk)
        # "YouTube" is a word, in any case. "ArrayList" and "ENOENT" are not.
        is_odd = _ODD_CAPITALS.search(bare) and not zipf(bare.lower())
        if _CODE.search(bare) or is_odd or (_ACCENT.search(bare) and is_english(text)):
            found.append(bare)
    return tuple(dict.fromkeys(found))


def _without_punctuation(chunk: str) -> str:
    bare = chunk.lstrip("\"'(").rstrip("\"'.,;:?!").removesuffix("'s")
    return bare.rstrip(")") if "(" not in bare else bare.removesuffix("()").removesuffix("(s)")


def difference(a: str, b: str) -> str | None:
    a, b = plain(a), plain(b)
    for own, other in ((a, b), (b, a)):
        for literal in _literals(own):
            if position(literal, other) < 0:
                return f"{literal!r} is in only one"
    literals = sorted({*_literals(a), *_literals(b)})
    if sorted(literals, key=lambda part: position(part, a)) != sorted(literals, key=lambda part: position(part, b)):
        return "in another order"
    if _BRACKETED_SUM.findall(a.replace(" ", "")) != _BRACKETED_SUM.findall(b.replace(" ", "")):
        return "brackets group other terms"
    return _deliberate_case(a, b)


def _deliberate_case(a: str, b: str) -> str | None:
    """The models ignore case. If two carefully typed questions differ in a word's case and no other, it matters."""
    first, second = WORD.findall(a), WORD.findall(b)
    if not (a[:1].isupper() and b[:1].isupper()) or [*map(str.lower, first)] != [*map(str.lower, second)]:
        return None
    changed = [(own, other) for own, other in zip(first, second, strict=True) if own != other and own.lower() != "i"]
    return "{!r} versus {!r}".format(*changed[0]) if len(changed) == 1 else None
