import numpy as np
import pytest

from pipeline.oversight.auditor import tightened
from pipeline.oversight.calibration import Labelled, calibrate, labels_needed


def traffic(rng, size, wrong_at):
    scores = rng.random(size)
    return list(map(Labelled, scores.tolist(), (rng.random(size) >= wrong_at(scores)).tolist()))


@pytest.mark.parametrize(
    "wrong_at",
    [lambda score: 0.3 * (1 - score) ** 3, lambda score: np.full_like(score, 0.0101), lambda score: 0.04 * (1 - score)],
    ids=["steep", "just-over-everywhere", "shallow"],
)
def test_the_bound_holds_as_often_as_it_claims(wrong_at):
    found = [calibrate(traffic(np.random.default_rng(seed), 3000, wrong_at), 0.01) for seed in range(200)]
    true_shares = [wrong_at(np.linspace(each.threshold, 1, 2000)).mean() for each in found if each]
    assert sum(share > 0.01 for share in true_shares) <= 10
    assert len(true_shares) > 50 or wrong_at(np.ones(1)) > 0.01


def test_it_takes_the_most_hits_that_the_bound_allows():
    sample = [Labelled(1 - place / 1000, place < 400) for place in range(500)]
    assert calibrate(sample, 0.01)[1:3] == (400, 0)
    assert calibrate(sample, 0.1).wrong > 20


def test_one_wrong_hit_at_the_top_does_not_spoil_a_large_sample():
    assert calibrate([Labelled(1 - place / 10**4, place > 0) for place in range(3000)], 0.01).hits == 3000


def test_too_few_labels_say_how_many_more():
    few = [Labelled(0.9, True)] * 100
    assert calibrate(few, 0.01) is calibrate([], 0.01) is None
    assert 2.99 <= labels_needed(few, 0.01) < 3.1
    assert calibrate(few * 3, 0.01)
    assert labels_needed([*few, *[Labelled(0.9, False)] * 5], 0.01) is None


def test_the_threshold_tightens_only_when_the_audit_is_clear():
    good = [Labelled(0.99 - place / 1000, True) for place in range(50)]
    assert tightened([*good, Labelled(0.9, False)], 0.01) is None
    assert tightened([*good, *[Labelled(0.9, False)] * 5], 0.01) == good[-1].score
