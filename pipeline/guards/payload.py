"""Text that is to be translated, proofread, counted or classified must be identical, not just mean the same."""

import re

from pipeline.guards.text import plain, position, remembered

# Requests whose object is the wording itself, even with no quotes around it.
ON_WORDING = (
    r"translat(?:e|ion of)|transliterate|proofread|spell-?check|spell|pronounce|re(?:phrase|word|write)|paraphrase"
    r"|capitali[sz]e|(?:upper|lower)-?case|punctuate|unscramble|alphabeti[sz]e|classify|categori[sz]e|(?:en|de)code"
    r"|(?:fix|correct|check)(?: the| my)? (?:grammar|spelling|punctuation|typos?)(?: (?:in|of))?"
)
PARTS_OF_TEXT = r"(?:letter|word|character|vowel|consonant|syllable|\w')s"
ON_ANY_TEXT = r"summar|correct|fix|edit|improve|check|count|reverse|sort|convert|extract|sentiment|grammar|format"

_QUOTED = re.compile(r'"([^"]+)"|(?<!\w)\'(\S(?:.*?\S)??)\'(?!\w)', re.DOTALL)
_DELIMITER = re.compile(r":\s+|\n")
_ABOUT_WHAT_FOLLOWS = re.compile(
    r"[^.?]*\b(?:this|these|following) (?:sentence|phrase|text|review|tweet|comment|message|e-?mail|word)"
    r"[^.?]*[.?] (.+)"
)
_POINTS_AT_TEXT = re.compile(
    rf"\b(?:{ON_WORDING}|{ON_ANY_TEXT}|{PARTS_OF_TEXT}\b|say\b|this\b|these\b|following|below\b)", re.IGNORECASE
)
_REQUEST = re.compile(
    rf"""(?:^|[.!?,]\ |\b(?:please|you|the)\ )(?:{ON_WORDING.replace(" ", "[ ]")})\ (?P<wording>.+)
    | \bhow\ (?:\w+\ ){{1,2}}(?:say|spell|pronounce)\ (?P<said>.+)
    | \b(?:how\ many|count|number\ of)\ (?:the\ )?{PARTS_OF_TEXT}\ (?:\w+\ ){{0,2}}?(?:in|does)\ (?P<counted>.+)
    | \b(?:sentiment\ of|rhymes?\ with|anagrams?\ (?:of|for))\ (?P<judged>.+)
    | \b(?P<spelled>[\w'-]+)\ (?:is\ )?(?:spel(?:led|t)|pronounced)\b""",
    re.IGNORECASE | re.VERBOSE,
)
_LABEL = re.compile(r"^(?:(?:the|this|these|that|my) )?(?:following )?(?:word|phrase|sentence|text|string)s?\b ?")
_TARGET = re.compile(r"(?:(?:^| )(?:from|in|into|to) [A-Za-z]+){1,2}$")
_AFTERTHOUGHT = re.compile(r"(?:,? (?:please|for me|have|contain))*[ .?]*$")
_POINTER = re.compile(r"(?:it|this|that|the above)\b|$", re.IGNORECASE)
_NUMBER_LIST = re.compile(r"[\d\W]+")


@remembered
def _payloads(text: str) -> tuple[str, ...]:
    quoted = [double or single for double, single in _QUOTED.findall(text)]
    instruction, *rest = _DELIMITER.split(text, maxsplit=1)
    if rest and ("\n" in text or _POINTS_AT_TEXT.search(instruction)) and instruction.count('"') % 2 == 0:
        body = rest[0].strip("\n")
        if not _NUMBER_LIST.fullmatch(body) and not _QUOTED.fullmatch(body.rstrip(".?")):
            # Without an instruction on its first line, any line may be the text.
            return (*quoted, body) if "\n" not in text or _POINTS_AT_TEXT.search(instruction) else (text,)
    if follows := _ABOUT_WHAT_FOLLOWS.fullmatch(text):
        return tuple(quoted) or (follows[1],)
    if quoted or not (request := _REQUEST.search(text)):
        return tuple(quoted)
    wording = _TARGET.sub("", _LABEL.sub("", _AFTERTHOUGHT.sub("", request[request.lastgroup or 0])))
    before = text[: request.start()].strip()
    if len(before.split()) > 2 and _POINTER.match(wording):  # "Me and him went. Proofread that."
        return (before,)
    return (wording,) if wording else ()


def difference(a: str, b: str) -> str | None:
    a, b = plain(a), plain(b)
    first, second = _payloads(a), _payloads(b)
    if first and second:
        return None if first == second else f"{' | '.join(first)!r} versus {' | '.join(second)!r}"
    for payloads, other in ((first, b), (second, a)):
        for text in payloads:
            if position(text, other) < 0:
                return f"{text!r} is in only one"
    return None
