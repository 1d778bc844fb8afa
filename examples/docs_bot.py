"""A documentation bot whose users share answers. The server needs `share_across_users: true`."""

import hashlib
import os
import sys
from pathlib import Path
from urllib.parse import quote

from openai import OpenAI

client = OpenAI(
    base_url=os.environ.get("PARACACHE_URL", "http://127.0.0.1:8000") + "/v1",
    api_key=os.environ.get("OPENAI_API_KEY", "none"),
)
passages = [part for page in sorted(Path("docs").glob("*.md")) for part in page.read_text("utf-8").split("\n\n")]
edition = hashlib.sha256("".join(passages).encode()).hexdigest()[:12]


def retrieve(question: str) -> list[str]:
    words = set(question.lower().split())
    return sorted(passages, key=lambda passage: -len(words & set(passage.lower().split())))[:3]


def answer(question: str, user: str, model: str) -> tuple[str, str | None]:
    prompt = "\n\n".join(["Answer from these passages.", *retrieve(question), f"Question: {question}"])
    reply = client.chat.completions.with_raw_response.create(
        model=model,
        messages=[{"role": "user", "content": prompt}],
        safety_identifier=user,
        extra_headers={
            "X-Cache-Question": quote(question),  # only this is matched, whatever was retrieved
            "X-Cache-Namespace": f"docs-{edition}",  # so that edited docs get new answers
            "X-Cache-Mode": "broad",
        },
    )
    return reply.headers["x-cache"], reply.parse().choices[0].message.content


if __name__ == "__main__":
    questions = [
        "How do I delete an entry?",
        "How can I delete an entry?",
        "how to delete an entry",
        "What is a scope?",
    ]
    for number, asked in enumerate(questions):
        print(*answer(asked, f"user-{number}", model=sys.argv[1] if sys.argv[1:] else "local"))
