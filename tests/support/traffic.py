"""Steady traffic from several tenants, which checks every answer."""

import random
import re
import threading
import time
from collections import Counter
from itertools import count

import httpx2

from tests.support.server import content, outcome

TENANTS = ("ann", "bob", "cyd")
MAX_SECONDS = 1800


def asked(number):
    return f"How do I open locker {number}?"


def reworded(number):
    return f"How can I open locker {number}?"


def as_tenant(tenant, control=None):
    return {"Authorization": f"Bearer {tenant}"} | ({"Cache-Control": control} if control else {})


class Traffic:
    """Inside `with`, asks new questions, repeats and rewordings. Leaving asserts that no answer was wrong."""

    numbers = count(1000)
    owners = {}

    def __init__(self, server, clients=2, pause=0.05):
        self.outcomes, self.failures, self.wrong, self.acknowledged = Counter(), [], [], []
        self._server, self._pause, self._stop = server, pause, threading.Event()
        self._threads = [threading.Thread(target=self._run, args=(seed,), daemon=True) for seed in range(clients)]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        for thread in self._threads:
            thread.join()
        assert self.wrong == []

    def lost(self):
        """Entries that were once hit, and are not now."""
        replies = (
            (entry, self._server.ask(asked(entry[1]), as_tenant(entry[0], "only-if-cached")))
            for entry in self.acknowledged
        )
        return [entry for entry, reply in replies if reply.status_code != 200 or content(reply) != entry[2]]

    def _run(self, seed):
        rng, deadline = random.Random(seed), time.monotonic() + MAX_SECONDS
        while not self._stop.wait(self._pause) and time.monotonic() < deadline:
            number = next(self.numbers)
            for tenant in rng.sample(TENANTS, 2):  # the same question, so that a leak between them would show
                self._ask(tenant, number, asked, stream=rng.random() < 0.5)
                if (repeat := self._ask(tenant, number, asked)) and outcome(repeat) == "exact":
                    self.acknowledged.append((tenant, number, content(repeat)))
                self._ask(tenant, number, reworded, "no-store")

    def _ask(self, tenant, number, wording, control=None, stream=False):
        try:
            reply = self._server.ask(wording(number), as_tenant(tenant, control), stream=stream)
        except httpx2.TransportError as error:
            self.failures.append(repr(error))
            return None
        if reply.status_code != 200 or '"error"' in reply.text or (stream and "[DONE]" not in reply.text):
            self.failures.append(reply.text[-200:])
            return None
        answer = content(reply)
        if re.findall(r"locker (\d+)", answer) != [str(number)] or self.owners.setdefault(answer, tenant) != tenant:
            self.wrong.append((tenant, number, answer))
        self.outcomes[outcome(reply)] += 1
        return reply
