"""Running a method until its answer is proven to be within a tolerance."""

from collections.abc import Callable, Iterator

import numpy as np

from bellmark.core.errors import InputError
from bellmark.core.progress import progress_bar
from bellmark.core.rows import EPSILON, Rows
from bellmark.planning.auto import auto
from bellmark.planning.backups import Bellman, Iterate, Pairs, action_values
from bellmark.planning.bounds import Answer, corrected, enclosed, span_answer, span_bound
from bellmark.planning.graphs import chosen_pairs, routes, terminating
from bellmark.planning.stages import staged_optimum
from bellmark.planning.textbook import policy_iteration, q_iteration, value_iteration
from bellmark.planning.tolls import Toll, toll

METHODS: dict[str, Callable[..., Iterator[Iterate]]] = {
    "auto": auto,
    "value-iteration": value_iteration,
    "policy-iteration": policy_iteration,
    "q-iteration": q_iteration,
}
MOST_ITERATIONS = 1_000_000
_PENALTY = 1e6  # a cost above this, and this many times the ordinary rewards, stands for "never"
SMALL = 50_000  # transitions; below it, all the digits that there are cost next to nothing


def reward_scale(bellman: Bellman) -> float:
    """It comes from each state's best reward, so a huge penalty that is never paid does not set it."""
    scale, reward = max(bellman.best_reward.max(), -bellman.best_reward.min()), bellman.rows.reward
    return scale or -reward.max(where=reward < 0, initial=-1.0)


def default_tolerance(bellman: Bellman) -> float:
    """1e-6 for rewards from 1 to 1e6, and in proportion beyond."""
    scale = reward_scale(bellman)
    return max(1e-6 * min(scale, 1.0), 1e-12 * scale)


def checked(answer: Answer, tol: float | None, default: float) -> Answer:
    """The default tolerance gives way to float64, as long as six digits are left. A given one does not."""
    size = np.abs(answer.values).max()
    if not np.isfinite(size) or not answer.error_bound <= max(default, tol or 0, 1e-6 * size):
        raise InputError(
            "This model is beyond float64: its values overflow, or its episodes last so long that rounding swamps "
            "them. Scale the rewards down, or use a smaller gamma or a horizon."
        )
    if tol is not None and answer.error_bound > tol:
        raise InputError(
            f"tol={tol:g} is more than float64 can prove here, where values reach {size:.3g}. "
            f"Use a tol of at least {2 * answer.error_bound:.0e}, or leave it out."
        )
    return answer


def optimum(
    rows: Rows, gamma: float, method: str = "auto", tol: float | None = None, policy: Pairs | None = None
) -> Answer:
    """At γ = 1, `policy` must end from every state, and every policy that does not end must lose without limit."""
    bellman = Bellman(rows, gamma)
    default = default_tolerance(bellman)
    with np.errstate(all="ignore"):  # overflow is caught in the answer
        if gamma < 1:
            answer = _discounted(bellman, method, tol or default)
        else:
            assert policy is not None
            answer = _undiscounted(bellman, method, policy, tol or default)
        size = np.abs(answer.values).max()
        if answer.error_bound > (tol or default) and np.isfinite(size):
            answer = _refined(bellman, answer, max(tol or default, EPSILON * size))
        answer = checked(answer, tol, default)
        return answer if tol else _apart_from_penalties(bellman, method, answer, policy)


def _apart_from_penalties(bellman: Bellman, method: str, rough: Answer, ending: Pairs | None) -> Answer:
    """A state that must pay a huge penalty blurs all values. This finds those of the states that can avoid it.

    Capping the penalties can only raise the values, so where the best policy then pays none, it is the best anyway.
    """
    rows, penalty = bellman.rows, -bellman.best_reward.min()
    if penalty <= _PENALTY:
        return rough
    cap = _PENALTY / 10 * np.abs(rows.reward[rows.reward > -penalty / 1000]).max(initial=0)
    if not 0 < cap < penalty / 10:
        return rough
    try:
        fine = optimum(rows._replace(reward=np.maximum(rows.reward, -cap)), bellman.gamma, method, None, ending)
    except InputError:  # at γ = 1, a loop may have needed the whole penalty to lose
        return rough
    pays = (fine.policy >= 0) & (rows.reward[fine.policy] < -cap)
    pays |= routes(rows, chosen_pairs(rows, fine.policy), pays).policy >= 0
    values, policy = np.where(pays, rough.values, fine.values), np.where(pays, rough.policy, fine.policy)
    return Answer(values, policy, rough.error_bound + 2 * fine.error_bound)


def in_one_pass(bellman: Bellman, method: str, tol: float | None) -> Answer | None:
    """The answer for a large model without loops, if that proves the tolerance."""
    if method != "auto" or bellman.work <= SMALL or bellman.best_reward.min() < -_PENALTY:  # which would blur ties
        return None
    with np.errstate(all="ignore"):
        answer = staged_optimum(bellman)
    return answer if answer and answer.error_bound <= (tol or default_tolerance(bellman)) else None


def _discounted(bellman: Bellman, method: str, tol: float) -> Answer:
    gamma = bellman.gamma
    if answer := in_one_pass(bellman, method, tol):
        return answer
    if _to_the_last_digit(bellman, method):
        current = _run(method, bellman, None, 0.0, lambda _: False)
        return _first_of_ties(bellman, current, span_answer(current, gamma), tol)

    def close(current: Iterate) -> bool:
        return span_bound(current, gamma)[1] <= tol or current.high - current.low <= 2 * current.noise

    return span_answer(_run(method, bellman, None, tol * (1 - gamma), close), gamma)


def _undiscounted(bellman: Bellman, method: str, policy: Pairs, tol: float) -> Answer:
    """An answer within `tol` if tolls prove one, and otherwise an estimate with no bound yet."""
    rows, scale = bellman.rows, reward_scale(bellman)
    cost, aim = 1e-10 * scale, 1e-10 * scale / 8
    if paid := toll(bellman, scale):
        aim, enough = (0.0, 0.0) if _to_the_last_digit(bellman, method) else (aim, tol / 2)
        current = _run(method, bellman, policy, aim, lambda now: now.size <= aim or paid.bound(now) <= enough, paid)
        tidy = bellman.backup(np.where(policy < 0, 0.0, current.values), 100 * current.noise)  # the first of ties
        if (bound := paid.bound(tidy)) <= tol:
            return Answer(tidy.values, tidy.policy, bound)
    else:  # a tiny cost on each step keeps ties from drifting to a policy that barely ends
        hurried = Bellman(rows._replace(reward=rows.reward - cost), 1.0)
        current = _run(method, hurried, policy, aim, lambda now: now.size <= aim)
    return Answer(current.values, terminating(rows, current.policy, policy), np.inf)


def _to_the_last_digit(bellman: Bellman, method: str) -> bool:
    return bellman.work <= SMALL and method in ("auto", "policy-iteration")


def _refined(bellman: Bellman, answer: Answer, tol: float) -> Answer:
    """A tighter proof. It leaves out the pairs that the bound in hand already shows not to be optimal."""
    rows, gamma, (values, policy, bound) = bellman.rows, bellman.gamma, answer
    if not np.isfinite(bound):
        return enclosed(rows, gamma, answer, tol)
    least = values - 2 * bound - 2 * bellman.rounding * np.abs(values).max()
    contends = action_values(rows, gamma, values) >= np.repeat(least, np.diff(rows.first_pair))
    kept = np.flatnonzero(contends | chosen_pairs(rows, policy))
    renumbered = np.where(policy < 0, -1, np.searchsorted(kept, policy)).astype(np.int32)
    fewer = rows.select(kept, rows.pair_states()[kept], bellman.n)
    answer = corrected(fewer, gamma, answer._replace(policy=renumbered), tol)
    values, policy, bound = answer if answer.error_bound <= tol else enclosed(fewer, gamma, answer, tol)
    return Answer(values, np.where(policy < 0, -1, kept[policy]).astype(np.int32), bound)


def _run(
    method: str,
    bellman: Bellman,
    policy: Pairs | None,
    aim: float,
    close: Callable[[Iterate], bool],
    paid: Toll | None = None,
) -> Iterate:
    """The first iterate that is close, or else the last."""
    iterates = (
        auto(bellman, policy, aim, paid.least if paid else 0.0)
        if method == "auto"
        else METHODS[method](bellman, policy)
    )
    with progress_bar("Solving") as report:
        for count, current in enumerate(iterates, 1):
            if close(current):
                break
            if count == MOST_ITERATIONS:
                raise InputError(f'{method} has not converged in {count:,} iterations. Use the method "auto".')
            report(None, f"iteration {count:,}, residual {current.size:.1e}")
    return current


def _first_of_ties(bellman: Bellman, current: Iterate, answer: Answer, tol: float) -> Answer:
    """Rounding should not choose between equal actions, or scaling the rewards would change the policy."""
    tidy = bellman.backup(current.values, min(100 * current.noise, tol * (1 - bellman.gamma) / 4))
    if (tidy.policy == answer.policy).all():
        return answer
    lost = max(0.0, (current.residual - tidy.residual).max())
    return Answer(answer.values, tidy.policy, answer.error_bound + lost / (1 - bellman.gamma))
