"""Comparing a GPU with the CPU on a run's own first loci, before anything is fitted on it."""

import functools
import itertools

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.bundles import mapped
from phyloacc_gpu.common.device import Device
from phyloacc_gpu.common.errors import InputError
from phyloacc_gpu.drivers import checkpoints
from phyloacc_gpu.drivers.pool import load_columns, start_loci, state_in
from phyloacc_gpu.drivers.surveys import DENSITIES, Layout, Surveys
from phyloacc_gpu.drivers.task import Task
from phyloacc_gpu.likelihood.comparison import TOLERANCE, disagreement
from phyloacc_gpu.likelihood.cpu import CpuLikelihood
from phyloacc_gpu.likelihood.cuda import CudaLikelihood
from phyloacc_gpu.likelihood.lanes import WIDTH
from phyloacc_gpu.model.locus import Loci, patterns_of
from phyloacc_gpu.sampler.digest import SHEET, Digest
from phyloacc_gpu.sampler.fit import fit_loci, new_bench
from phyloacc_gpu.sampler.state import DONE

CHECKED_LOCI, CHECKED_SITES = 2, 200

SURVEY_TOLERANCE, AGREEING_SHARE = 0.05, 0.9
"""This share of a survey's draws must agree within so many log units. Rounding sends a few down other paths."""

IMPOSSIBLE = -1e10
"""Log densities below this all stand for a probability of 0."""


def require_agreement(device: Device, task: Task) -> None:
    problem, loci = task.sampler.problem, task.loci
    bounds = itertools.pairwise(loci.starts[: CHECKED_LOCI + 1])
    columns = [loci.columns[start:end][:CHECKED_SITES] for start, end in bounds]
    patterns = [patterns_of(each, task.sampler.blocks) for each in columns]
    backend = functools.partial(CudaLikelihood, device)
    advice = "Use backend=cpu, and report the output of 'phyloacc-gpu doctor'."
    difference = disagreement(backend, CpuLikelihood, problem.substitution, problem.compositions, patterns)
    if difference > TOLERANCE:
        raise InputError(
            f"{device.name} and the CPU disagree on the likelihoods of the first loci, by {difference:.2g} of their "
            f"size. {advice}"
        )
    first = task.part([0])._replace(loci=Loci(columns[0], np.array([0, len(columns[0])]), loci.deleted[:1]))
    if survey_disagreement(device, first) > SURVEY_TOLERANCE:
        raise InputError(f"{device.name} and the CPU disagree on the draws for the first locus. {advice}")


def survey_disagreement(device: Device, task: Task) -> float:
    """On the scale of SURVEY_TOLERANCE."""
    return float(np.quantile(survey_differences(device, task, 1), AGREEING_SHARE, method="higher"))


def survey_differences(device: Device, task: Task, rounds: int) -> NDArray[np.float64]:
    """Each draw's largest difference in its last chain's survey, after the CPU has made so many rounds of each locus.

    It is infinite where the states differ. The GPU surveys all the loci at once.
    """
    sampler, slots = task.sampler, np.arange(len(task.keys))
    surveys = Surveys(device, Layout(sampler, len(slots)))
    pool, bench, expected = surveys.pool, new_bench(sampler, int(np.diff(task.loci.starts).max())), []
    for slot in slots.tolist():
        state, arguments = sampler.new_state(), (sampler.constants, sampler.first_chain, task.loci, task.keys, slot)
        for _ in range(rounds + 1):
            before = checkpoints.snapshot(state)
            fit_loci(*arguments, state, bench, task.blank_fits(), 1)
            if state.progress[0]["stage"] == DONE:
                break
        checkpoints.restore(state_in(pool, slot), before)
        expected.append((mapped(np.copy, bench.survey), mapped(np.copy, bench.digest)))
    pool.keys[:], pool.deleted[:] = task.keys, task.loci.deleted
    _, patterns = load_columns(surveys.shared, task.loci, 0, slots, 0)
    start_loci(surveys.shared, slots, np.zeros(1, np.int64))
    surveys.send_patterns(0, patterns)
    surveys.run(slots)

    layout = surveys.layout
    densities, logliks = np.zeros(layout.sets, DENSITIES), np.zeros((layout.sets, sampler.blocks, WIDTH))
    surveys.program.download(densities=densities, logliks=logliks)
    surveys.program.wait()

    differences = []
    for slot, (survey, digest) in enumerate(expected):
        turn, rungs = pool.turns[slot, -1], pool.digests.rungs[slot, -1]
        first, sets, gaps = turn["first_job"], turn["sets"], []
        for own, job in enumerate(range(first, first + sets)):
            sheet, steps = pool.digests.sheets[job], pool.digests.steps[job]
            is_same = _by_lane(steps, digest.steps[own]) + _by_lane(sheet["counts"], survey.counts[own]) == 0
            numbers = [
                _by_lane(logliks[job], survey.loglik[own]),
                _by_lane(sheet["log_rates"], survey.log_rates[own]),
                _by_lane(densities["logs"][job, :sets], survey.log_densities[own, : sets * WIDTH]),
            ]
            gaps.append(np.where(is_same, np.max(numbers, axis=0), np.inf))
        if sets and np.isfinite(gaps).all():  # only the same draws have the same digest
            gaps = list(np.maximum(gaps, _digest_difference(pool.digests, first, sets, digest)))
        differences += gaps + [_by_lane(rungs, digest.rungs)] * turn["has_rungs"]
    return np.nan_to_num(np.concatenate(differences), nan=np.inf, posinf=np.inf)


def _digest_difference(digests: Digest, first: int, sets: int, expected: Digest) -> float:
    """Relative, for numbers above 1."""
    own, wanted = digests.sheets[first : first + sets], expected.sheets[:sets]
    pairs = [(own[name], wanted[name]) for name in SHEET.names or () if name != "logliks"]
    pairs += [(digests.rates[first : first + sets], expected.rates[:sets])]
    gaps = [np.abs(found / 1 - right) / np.maximum(np.abs(right), 1) for found, right in pairs]
    gaps += [np.abs(own["logliks"][0] - wanted["logliks"][0])]
    return float(np.max([gap.max() for gap in gaps]))


def _by_lane(found: NDArray[np.number], expected: NDArray[np.number]) -> NDArray[np.float64]:
    found, expected = (np.maximum(each.astype(float).ravel(), IMPOSSIBLE) for each in (found, expected))
    return np.abs(found - expected).reshape(-1, WIDTH).max(axis=0)
