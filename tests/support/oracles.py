"""The model by brute force, straight from its definition."""

import itertools

import numpy as np
from scipy import special, stats


def state_patterns(problem, model):
    """Every pattern of states that the model allows: the states, their prior probability, and E[alpha], E[beta]."""
    species, priors = problem.species, problem.priors
    for states in itertools.product(range(3), repeat=len(species.names)):
        counts = {"alpha": [0, 0], "beta": [0, 0], "beta2": [0, 0]}
        possible = states[-1] != 2
        for branch, state in enumerate(states[:-1]):
            above = states[species.parents[branch]]
            switch = ["alpha", "beta" * bool(problem.free[model, branch]), "beta2" * priors.reversal][above]
            if switch and state in (above, [1, 2, 1][above]):
                counts[switch][state == above] += 1
            elif state != above:
                possible = False
        if possible:
            probability, means = 0.5, {}
            for name, (taken, passed) in counts.items():
                prior = getattr(priors, name)
                probability *= special.beta(prior.a + taken, prior.b + passed) / special.beta(prior.a, prior.b)
                means[name] = (prior.a + taken) / (prior.a + prior.b + taken + passed)
            yield np.array(states), probability, means


def rate_nodes(prior, count):
    """Gauss-Legendre nodes and weights for a cut gamma."""
    gamma = stats.gamma(prior.shape, scale=prior.scale)
    return _nodes(gamma.pdf, prior.lower, min(prior.upper, gamma.isf(1e-6)), count)


def _nodes(density, lower, upper, count):
    points, weights = special.roots_legendre(count)
    points = lower + (points + 1) / 2 * (upper - lower)
    weights = weights * density(points)
    return points, weights / weights.sum()


def _genealogies(problem, nodes):
    """For (A,B) or ((A,B),C): each gene tree's weight and cherry, and the time that each arm of its unrooted star
    spends in each species branch. A waiting time gets Gauss-Laguerre nodes.
    """
    species, thetas = problem.species, problem.thetas
    own = np.diag(species.lengths)
    in_root = np.eye(len(own))[-1]
    waits = [(0, 1)] if thetas is None else list(zip(*special.roots_laguerre(nodes), strict=True))
    waits = [(wait, weight) for wait, weight in waits if wait < 30]
    root_wait = 0 if thetas is None else thetas[-1] / 2 * in_root
    if len(own) == 3:
        for wait, weight in waits:
            yield weight, (0, 1), own[:2] + wait * root_wait
        return
    a, b, ab, c, _ = own
    rate = np.inf if thetas is None else 2 / thetas[2] * species.lengths[2]
    early = ([0], [1]) if thetas is None else _nodes(lambda share: np.exp(-rate * share), 0, 1, 6)
    for (share, first_weight), (wait, weight) in itertools.product(zip(*early, strict=True), waits):
        arms = [a + share * ab, b + share * ab, c + (1 - share) * ab + 2 * wait * root_wait]
        yield -np.expm1(-rate) * first_weight * weight, (0, 1), np.array(arms)
    if thetas is not None:
        for (first, first_weight), (wait, weight), odd in itertools.product(
            [each for each in waits if each[0] < 12], waits, range(3)
        ):
            arms = np.array([a + ab, b + ab, c]) + first / 3 * root_wait
            arms[odd] += 2 * wait * root_wait
            yield np.exp(-rate) / 3 * first_weight * weight, tuple(tip for tip in range(3) if tip != odd), arms


def integrate(problem, locus, model, waits=10, points=14):
    """The evidence and the posterior of a locus with two or three tips, by quadrature."""
    priors = problem.priors
    weights, cherries, arms = map(np.array, zip(*_genealogies(problem, waits), strict=True))
    (r1, r1_weights), (r2, r2_weights) = rate_nodes(priors.r1, 14), rate_nodes(priors.r2, 12)
    compositions = [(problem.substitution.frequencies, 1)]
    if problem.mode == "gt":
        lowest = 0.05 if points > 8 else 0.35  # a long locus keeps pi near its own composition
        points, masses = _nodes(stats.beta(priors.pi.a, priors.pi.b).pdf, lowest, 1 - lowest, points)
        compositions = [(np.array([x, 1 - x, 1 - x, x]) / 2, mass) for x, mass in zip(points, masses, strict=True)]
    columns, counts = np.unique(locus.bases.T, axis=0, return_counts=True)
    allowed = columns[:, :, None] >> np.arange(4) & 1

    evidence, sums = 0, {}
    for states, probability, switch_means in state_patterns(problem, model):
        if locus.deleted is not None:
            lost = {tip for tip, is_lost in zip(problem.species.tips, locus.deleted, strict=True) if is_lost}
            for branch, below in enumerate(problem.species.children):
                lost |= {branch} if below and lost.issuperset(below) else set()
            probability *= priors.deleted_weight ** sum(states[branch] == 1 for branch in lost)
        fast, fast_weights = (r2, r2_weights) if 2 in states else (np.array([r2 @ r2_weights]), np.ones(1))
        rates = np.stack(np.broadcast_arrays(1, r1[:, None], fast[None, :]))[states]
        lengths = np.einsum("gtb,bij->tgij", arms, rates)
        for pi, pi_weight in compositions:
            matrix = problem.substitution.exchangeabilities * pi
            values, vectors = np.linalg.eig(matrix - np.diag(matrix.sum(axis=1)))
            sites = pi
            for tip, length in enumerate(lengths):
                terms = np.einsum("xk,ky,cy->kcx", vectors, np.linalg.inv(vectors), allowed[:, tip])
                sites = sites * np.tensordot(np.exp(length[..., None] * values), terms, axes=1)
            mass = np.exp(np.log(sites @ np.ones(4)) @ counts) * probability * pi_weight
            mass *= weights[:, None, None] * r1_weights[:, None] * fast_weights
            total, by_tree = mass.sum(), mass.sum(axis=(1, 2))
            evidence += total
            for name, value in {
                "states": total * np.eye(3)[states],
                ("pattern", *states): total,
                "r1": mass.sum(axis=(0, 2)) @ r1,
                "r2": mass.sum(axis=(0, 1)) @ fast,
                "pi_a": total * pi[0],
                "tree_length": (mass * lengths.sum(axis=0)).sum(),
                "concordant": by_tree[(cherries == (0, 1)).all(axis=1)].sum(),
                **{name: total * mean for name, mean in switch_means.items()},
            }.items():
                sums[name] = sums.get(name, 0) + value
    return np.log(evidence), {name: value / evidence for name, value in sums.items()}
