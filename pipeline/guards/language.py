"""Whether a question is text that the models can read whole, and in which language."""

import re
import unicodedata
from collections import Counter
from functools import cache
from typing import Literal

import wordfreq

from pipeline.guards.text import WORD, plain, remembered

# The languages whose numbers, dates and negations the guards know.
Language = Literal["en", "es", "zh", "ko"]
Languages = tuple[Language, ...]
ENGLISH: Languages = ("en",)
MAX_CHARACTERS = 1000
LATIN_SCRIPT = "ca cs da de es fi fil fr hu id is it lt lv ms nb nl pl pt ro sh sk sl sv tr vi".split()
FOREIGN_ZIPF = 4.5  # a language shows in its commonest words; the Zipf scale is log10 of uses per billion
RAREST_ZIPF = 3.0
FOREIGN_LEAD = 1.0
SCRIPTS = {frozenset({"HANGUL"}): "ko", frozenset({"HANGUL", "CJK"}): "ko", frozenset({"CJK"}): "zh"}


def zipf(word: str) -> float:
    """How common a lower-case word is in English, or 0 for a rare one."""
    return _english().get(word, 0.0)


@remembered
def is_english(text: str) -> bool:
    if not text.isascii() and any(char.isalpha() and "LATIN" not in unicodedata.name(char, "") for char in text):
        return False
    words = WORD.findall(plain(text))
    ordinary = [word for word in words if word.islower()]
    if sum(not zipf(word) for word in ordinary) > max(2, len(ordinary) / 2):
        return False
    evidence: Counter[str] = Counter()
    for word in map(str.lower, words):
        evidence["en"] += round(100 * max(0, zipf(word) - RAREST_ZIPF))
        evidence.update(_foreign().get(word))
    return max(evidence.values(), default=0) - evidence["en"] < 100 * FOREIGN_LEAD


@remembered
def language_of(text: str) -> str | None:
    """None where it is in doubt: a question in one language must never get an answer in another."""
    scripts = {unicodedata.name(char, "").partition(" ")[0] for char in text if char.isalpha() and not char.isascii()}
    if others := frozenset(scripts - {"LATIN", "FULLWIDTH", "FEMININE", "MASCULINE"}):
        # "What does 绿茶 mean?" is an English question.
        latin_words = sum(word.isascii() and zipf(word.lower()) > 5.5 for word in re.findall(r"[A-Za-z]+", text))
        return SCRIPTS.get(others) if latin_words < 2 else None
    words = WORD.findall(plain(text).lower())
    evidence = {
        language: sum(table.get(word, RAREST_ZIPF - 1) for word in words) for language, table in _all_latin().items()
    }
    best, second = sorted(evidence, key=evidence.__getitem__, reverse=True)[:2]
    return best if evidence[best] - evidence[second] >= FOREIGN_LEAD else None


def unreadable(text: str, languages: Languages = ENGLISH) -> str | None:
    """Why `text` may only be matched exactly, if so."""
    if len(text) > MAX_CHARACTERS:
        return "too-long"
    if not text.strip():
        return "no-question"
    # Tokenizers silently drop or merge these.
    if not text.isascii() and any(
        unicodedata.category(char) in ("Cf", "Co", "So", "Mn") for char in text.replace("°", "")
    ):
        return "unreadable"
    is_known = is_english(text) if languages == ENGLISH else language_of(text) in languages
    return None if is_known else "language"


def _frequencies(language: str, rarest: float) -> dict[str, float]:
    bands = wordfreq.read_cBpack(wordfreq.available_languages("small")[language])
    return {word: 9 - band / 100 for band, words in enumerate(bands[: round(100 * (9 - rarest))]) for word in words}


@cache
def _english() -> dict[str, float]:
    return _frequencies("en", RAREST_ZIPF)


@cache
def _all_latin() -> dict[str, dict[str, float]]:
    return {language: _frequencies(language, RAREST_ZIPF) for language in ("en", *LATIN_SCRIPT)}


@cache
def _foreign() -> dict[str, dict[str, int]]:
    table: dict[str, dict[str, int]] = {}
    for language in LATIN_SCRIPT:
        for word, frequency in _frequencies(language, FOREIGN_ZIPF).items():
            table.setdefault(word, {})[language] = round(100 * (frequency - RAREST_ZIPF))
    return table
