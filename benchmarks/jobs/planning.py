"""Solving"""

import numpy as np

import bellmark as bm
from jobs import Job, case, plain
from jobs.inputs import exchange, fishery, flight, helpdesk, model_file, model_of, voyage, ward


def peer(problem):
    from quantecon.markov import DiscreteDP

    P, R, gamma = problem
    return DiscreteDP(R.ravel(), P, gamma, *np.divmod(np.arange(R.size), R.shape[1]))


def job(family, size, yardstick, gamma=None, **options):
    problem = family(size) if gamma is None else family(size, gamma)
    flags = (f"--{name}" if value is True else f"--{name} {value}" for name, value in options.items())
    command = f"solve {model_file(family, size)} --gamma {problem.gamma} {' '.join(flags)}"
    size = f"{family.__name__}, {len(problem.R):,} states"
    return Job(size, lambda: bm.solve(model_of(problem), **options), lambda: yardstick(problem), command)


@case("Q-iteration", "QuantEcon, value iteration", "q-iteration", "vi", fishery, 200, 20_000)
@case("value iteration", "QuantEcon, value iteration", "value-iteration", "vi", fishery, 200, 20_000)
@case("policy iteration", "QuantEcon, policy iteration", "policy-iteration", "pi", ward, 14, 250)
@case("auto, stopping on a grid", "QuantEcon, policy iteration", "auto", "pi", exchange, 14, 250)
@case("auto, along a line", "QuantEcon, policy iteration", "auto", "pi", helpdesk, 200, 200_000)
@case("auto, on a grid", "QuantEcon, modified policy iteration", "auto", "mpi", ward, 14, 400)
@case("auto, long moves", "QuantEcon, modified policy iteration", "auto", "mpi", fishery, 200, 140_000)
def discounted(large, method, peers_method, family, *sizes):
    def yardstick(problem):
        return peer(problem).solve(peers_method, epsilon=2e-6, max_iter=10**7)

    return job(family, sizes[large], yardstick, method=method)


@case("total reward, no loops", "value iteration in SciPy", flight, 7, 10_000)
@case("total reward", "value iteration in SciPy", voyage, 200, 300_000)
def total(large, family, *sizes):
    return job(family, sizes[large], plain.value_iteration)


@case("horizon of 100", "QuantEcon, backward induction")
def horizon(large):
    def yardstick(problem):
        from quantecon.markov import backward_induction

        return backward_induction(peer(problem), 100)

    return job(ward, 400 if large else 14, yardstick, horizon=100)


@case("long-run average", "relative value iteration in SciPy")
def average(large):
    def yardstick(problem):
        return plain.value_iteration(problem, relative=True)

    return job(fishery, 70_000 if large else 200, yardstick, 1.0, average=True)
