"""Recognises questions about the present moment, whose answers go stale at once."""

import re

SCANNED_CHARACTERS = 600  # a long prompt asks its question at the start or the end

_PRESENT = re.compile(
    r"""\b(?: right\ now | (?<=\w\ )(?<!what\ )now(?=\W*$|\ in\b) | from\ now
    | at\ (?:the|this)\ moment | at\ present | currently
    | today(?!'s\ (?:world|society|generation|youth)) | tonight | tomorrow | yesterday | last\ night
    | (?:this|next|last)\ (?:morning|afternoon|evening|week|weekend|month)(?!\ of)
    | (?:the|my|our|your|its|'s|^)\ ?current\ (?!(?:in|through|flow\w*|of|is|and|account|ratio|directory)\b)\w+
    | ^current\ \w+ | latest | exchange\ rate\ (?:for|of|from) | breaking\ news | live\ scores?
    | what\ (?:time|day|date|month|year)(?:\ of\ the\ \w+)?\ (?:is\ it|it\ is)
    | (?:what(?:'?s|\ is)|tell\ me)\ the\ (?:time|date)(?=\W*$|\ in\b|,?\ please)
    | (?:(?:what|how)(?:'?s|\ is)\ the\ |^)(?:weather|forecast) | weather\ forecast | is\ it\ (?:raining|snowing)
    | (?:stock|share)\ price(?=\W*$|\ of\b) | how\ (?:long|many\ \w+)\ (?:is\ it\ |left\ )?(?:until|till)
    )\b""",
    re.VERBOSE,
)
# "Now", "today" and "what time" in other widely used languages.
_PRESENT_ELSEWHERE = re.compile(
    r"\b(?:ahora|hoy|qu[eé] horas?|agora|hoje|maintenant|aujourd'hui|quelle heure|jetzt|heute|wie spät|adesso|oggi"
    r"|che or[ae]|hoe laat|vandaag|sekarang|hari ini|şimdi|bugün|сейчас|сегодня|который час)\b"
    r"|现在|現在|今天|今日|今何時|几点了|지금|오늘|الآن|अभी"
)
_ASKS = re.compile(
    r"(?:please )?(?:what|who|when|where|which|why|how|is|are|will|do|does|did|can|should|tell|give|show|list|get)\b"
)
# "How do I get today's date in Python?" has the same answer every day.
_ABOUT_A_METHOD = re.compile(
    r"\bhow (?:do|can|would) (?:i|you|we) (?:get|find|check|see|show|print|say|set|install|update)\b|\bhow to\b"
    r"|\b(?:function|script|query|formula|command|translate|proofread)\b"
)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n")


def is_about_the_present(question: str) -> bool:
    if len(question) > 2 * SCANNED_CHARACTERS:
        question = f"{question[:SCANNED_CHARACTERS]}\n{question[-SCANNED_CHARACTERS:]}"
    sentences = _SENTENCE_END.split(question.strip().lower().replace("\u2019", "'"))
    return any(
        (_PRESENT.search(sentence) or _PRESENT_ELSEWHERE.search(sentence)) and not _ABOUT_A_METHOD.search(sentence)
        for sentence in sentences
        if len(sentences) == 1 or sentence.endswith(("?", "？")) or _ASKS.match(sentence)
    )
