"""The guards for Spanish, Chinese and Korean. Digits, signs, code and quotes are the other guards' in any language."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from text_to_num import alpha2digit

from pipeline.guards.language import language_of
from pipeline.guards.text import plain, versus


class Words(NamedTuple):
    number: str
    date: str
    unit: str  # what follows a number
    negation: str
    on_wording: str  # a request whose object is the text itself


WORDS = {
    "es": Words(
        number=r"\d+",
        date=r"\b(?:enero|febrero|marzo|abril|mayo|junio|julio|agosto|sep?tiembre|octubre|noviembre|diciembre"
        r"|lunes|martes|mi[eé]rcoles|jueves|viernes|s[aá]bado|domingo)",
        unit=r"(?<=\d )\w{3,4}",
        negation=r"\b(?:no|ni|sin|nunca|jam[aá]s|nadie|nada|ning[uú]n[oa]?|tampoco)\b",
        on_wording=r"\b(?:tradu[cz]|corr[ie][gj]|reescrib|deletre|clasific|pronunci"
        r"|se dice|se escribe|cu[aá]ntas letras)",
    ),
    "zh": Words(
        number=r"[零〇二两兩三四五六七八九十百千万萬亿億半][一零〇二两兩三四五六七八九十百千万萬亿億]*|(?<=[第周期])一|一(?=[月号十百千万])",
        date=r"上午|下午|早上|晚上|凌晨|公元前|(?<=[周期])[日天末]",
        unit=r"(?<=\d) ?[一-鿿]{1,2}",
        negation=r"(?:(.)[不没沒]\1)|([不没沒无無非未别勿])",  # "是不是" only asks
        on_wording=r"翻[译譯]|校[对對]|改[写寫]|润色|纠正|拼音|怎么[说读写]|[几多]少?个字",
    ),
    "ko": Words(
        number=r"(?<!\w)(?:(?:[열스]\w?)?(?:두|세|네|다섯|여섯|일곱|여덟|아홉)|열|스무|첫)"
        r"(?= ?[개명시번살마권잔장달배가])|[십백천만억]+(?= ?원)",
        date=r"[월화수목금토일]요일|오전|오후|주말|평일|기원전",
        unit=r"(?<=\d) ?[가-힣]",
        negation=r"(?<!\w)안(?= |[되돼될됩])|않|못|없|아[니닌닙]|말고|지 ?[마말]|금지",
        on_wording=r"번역|교정|맞춤법|발음|몇 ?글자|[어말]로 (?:뭐|어떻게)",
    ),
}
_PIECE = re.compile(r"[一-鿿가-힣]|[^\W一-鿿가-힣]+")  # a character, or a word of an alphabet
LEAST_SHARED = 0.75


def differences(a: str, b: str) -> Iterator[tuple[str, str]]:
    """Each objection, as the guard's name and what differs."""
    language = language_of(a)
    if language != language_of(b):
        yield "language", versus([language], [language_of(b)])
    elif words := WORDS.get(language or ""):
        texts = [unicodedata.normalize("NFKC", plain(text)).lower() for text in (a, b)]
        if language == "es":
            texts = [alpha2digit(text, "es", threshold=2) for text in texts]
        for guard in ("number", "date", "unit"):
            first, second = ([*map(str.strip, re.findall(getattr(words, guard), text))] for text in texts)
            if first != second:
                yield guard, versus(first, second)
        counts = [sum(found.lastindex != 1 for found in re.finditer(words.negation, text)) for text in texts]
        if counts[0] != counts[1]:
            yield "negation", "negated {} versus {} times".format(*counts)
        if any(re.search(words.on_wording, text) for text in texts):
            yield "payload", "it asks about its own wording"
    if language == language_of(b) and _roles_swapped(a, b):
        yield "order", "two of nearly the same words have changed places"


def _roles_swapped(a: str, b: str) -> bool:
    """Models not trained for it take "from A to B" for "from B to A". Unlike a moved phrase, that reverses 3 pieces."""
    first, second = (_PIECE.findall(text.lower()) for text in (a, b))
    if (Counter(first) & Counter(second)).total() < LEAST_SHARED * min(len(first), len(second)):
        return False
    places = {piece: [at for at, other in enumerate(second) if other == piece] for piece in first}
    comparable = {piece for piece in first if first.count(piece) == len(places[piece])}
    order = [places[piece].pop(0) for piece in first if piece in comparable]
    return any(max(order[:at]) > order[at] > min(order[at + 1 :]) for at in range(1, len(order) - 1))
