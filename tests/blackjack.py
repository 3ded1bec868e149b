"""The exact score of a Blackjack policy."""

from functools import cache

import numpy as np

CARDS = [(card, (4 if card == 10 else 1) / 13) for card in range(1, 11)]


def _total(pips, ace):
    return pips + 10 if ace and pips <= 11 else pips


@cache
def _outcome(mine, pips, ace):
    """The mean result of sticking on `mine`, against a dealer who holds these cards."""
    total = _total(pips, ace)
    if total >= 17:
        return 1 if total > 21 else np.sign(mine - total)
    return sum(chance * _outcome(mine, pips + card, ace or card == 1) for card, chance in CARDS)


def blackjack_score(policy):
    """The exact mean return in Blackjack-v1, where a natural wins unless the dealer has one too."""

    @cache
    def value(pips, ace, shown, dealt):
        total = _total(pips, ace)
        if total > 21:
            return -1
        if policy((total, shown, int(total != pips))):
            return sum(chance * value(pips + card, ace or card == 1, shown, False) for card, chance in CARDS)
        return (
            1 - {1: 4 / 13, 10: 1 / 13}.get(shown, 0) if dealt and total == 21 else _outcome(total, shown, shown == 1)
        )

    return sum(p * q * r * value(a + b, 1 in (a, b), c, True) for a, p in CARDS for b, q in CARDS for c, r in CARDS)
