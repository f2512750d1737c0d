"""Fits the rules of every view, and keeps the few views that the held-out rows speak for."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from ..._core.arrays import Array, Floats, Indices
from ..._core.parallel import each
from ..._core.runtime import progress_bar
from ...learning import state
from ...learning.artefacts import farthest_usual
from ...learning.calibration import rate
from ...learning.sampling import stratified_subset
from ...learning.training import TrainingSet
from ...signals.trials import Trials
from . import tuning
from .charts import Chart, chart_of, lose_directions
from .rules import Folds, Rule, kernel_rules, linear_rules, squared_distances
from .scales import Chunk, Scales
from .stacking import credence, stacked_shares, strengths
from .views import VIEWS


@dataclass(frozen=True)
class Part(state.Record):
    """One view's term in the scores."""

    _stored: ClassVar = {
        "view": state.choice(*VIEWS),
        "chart": state.record(Chart),
        "longest": state.number(),
        "reach": state.optional(state.number(positive=True)),
        "centre": state.floats("entries"),
        "linear": state.floats("entries m"),
        "landmarks": state.floats("landmarks entries"),
        "widths": state.floats("widths", positive=True),
        "duals": state.floats("widths landmarks m"),
        "intercept": state.floats("m"),
    }
    view: str
    chart: Chart
    longest: float
    """Vectors are cut to this distance from the centre."""
    reach: float | None
    """The squared distance from the centre at which novelty is 1, if there is one."""
    centre: Floats
    linear: Floats
    landmarks: Floats
    widths: Floats
    duals: Floats
    intercept: Floats

    @cached_property
    def squares(self) -> Floats:
        return _squares(self.landmarks)

    def scores(self, chunk: Chunk, scales: Scales) -> tuple[Floats, Floats]:
        """The scores of each trial, and its novelty."""
        vectors = self.chart.vectors(VIEWS[self.view].blocks(chunk, scales))
        vectors -= self.centre
        squares = _squares(vectors)
        novelty = squares / (self.reach or np.inf)
        _cut(vectors, squares, self.longest)
        scores: Floats = vectors @ self.linear + self.intercept
        if len(self.widths):
            distances = squared_distances(vectors @ self.landmarks.T, squares, self.squares)
            for width, duals in zip(self.widths, self.duals, strict=True):
                scores += np.exp(-width * distances) @ duals
        return scores, novelty


def _squares(vectors: Floats) -> Floats:
    squares: Floats = np.einsum("ij,ij->i", vectors, vectors)
    return squares


def _cut(vectors: Floats, squares: Floats, longest: float) -> None:
    """Shorten the vectors that are longer than that, and their squared lengths, in place."""
    if (far := squares > longest**2).any():
        vectors[far] *= (longest / np.sqrt(squares[far]))[:, None]
        squares[far] = longest**2


class Offer(NamedTuple):
    """A view's rules. Each gives log odds or predictions by itself."""

    name: str
    chart: Chart
    longest: float
    reach: float | None
    centre: Floats
    landmarks: Floats
    rules: list[Rule]
    covariances: Floats
    """Those of the targets with the vectors."""

    def part(self, factors: Floats) -> Part:
        """The sum of the rules, each times its factors (rules, targets)."""
        rules = list(map(Rule.scaled, self.rules, factors))
        kernels = [rule for rule in rules if rule.width and rule.fit.coefficients.any()]
        landmarks = self.landmarks if kernels else self.landmarks[:0].copy()
        duals = np.array([rule.fit.coefficients for rule in kernels])
        return Part(
            self.name,
            self.chart,
            self.longest,
            self.reach,
            self.centre,
            np.sum([rule.fit.coefficients for rule in rules if not rule.width], axis=0),
            landmarks,
            np.array([rule.width for rule in kernels]),
            duals.reshape(len(kernels), len(landmarks), factors.shape[1]),
            np.sum([rule.fit.intercept for rule in rules], axis=0),
        )


def _offer(name: str, chart: Chart, vectors: Floats, folds: Folds, n_landmarks: int) -> Offer:
    training, rows = folds.training, folds.rows
    # The first centre is roughly right, and shows which rows are too far out to count in full.
    lengths = np.sqrt(_squares(vectors))
    weights = training.weights / np.maximum(lengths, np.median(lengths) + 1e-12)
    centre = weights @ vectors / weights.sum()
    vectors -= centre
    squares, n = _squares(vectors), len(vectors)
    longest = float(
        tuning.LONGEST * farthest_usual(squares, training) ** 0.5 or np.sqrt(squares.max())
    )
    # The centre lies nearer to the rows that it was found from than to new ones.
    reach = (longest * (n + 1) / (n - 1)) ** 2 if longest > 1e-6 else None
    _cut(vectors, squares, longest)
    gram = vectors @ vectors.T if len(vectors) <= tuning.MOST_EXACT_ROWS else None
    landmarks, kernels = (
        kernel_rules(vectors, gram, folds, n_landmarks) if n_landmarks else (vectors[:0], [])
    )
    rules = linear_rules(vectors, gram, chart.sharpened, folds) + kernels
    factors = strengths(np.stack([rule.held_out[rows] for rule in rules]), training, rows)
    rules = list(map(Rule.scaled, rules, factors))
    covariances = (folds.targets.T * training.weights) @ vectors
    return Offer(name, chart, longest, reach, centre, landmarks, rules, covariances)


def _offers(
    charts: dict[str, Chart],
    trials: Trials,
    scales: Scales,
    folds: Folds,
    landmarks: dict[str, int],
) -> list[Offer]:
    """The rules of each view, with kernels for those that have a number of `landmarks`."""

    tables = {name: np.empty((len(trials), len(chart.gains))) for name, chart in charts.items()}

    def fill(chunk: Chunk) -> None:
        for name, chart in charts.items():
            tables[name][chunk.positions] = chart.vectors(VIEWS[name].blocks(chunk, scales))

    def fit(name: str) -> Offer:
        return _offer(name, charts[name], tables.pop(name), folds, landmarks.get(name, 0))

    quick, offers = sum(len(t) * (len(t) + t.shape[1]) for t in tables.values()) < 2e6, []
    with progress_bar(len(charts) + 1, "views", unit="view") as bar:
        list(each(fill, scales.chunks(trials), quick=quick))
        bar.update()
        for offer in each(fit, charts, quick=quick):
            offers.append(offer)
            bar.update()
    return offers


def _shares(offers: Sequence[Offer], folds: Folds) -> list[Floats]:
    """For each offer, the shares of its rules. All but a few views get none."""
    rules = [rule for offer in offers for rule in offer.rules]
    owners = np.repeat(np.arange(len(offers)), [len(offer.rules) for offer in offers])
    tables = np.stack([rule.held_out[folds.rows] for rule in rules])
    log_prior = np.array([rule.log_prior for rule in rules])

    def stacked(kept: Array) -> Floats:
        shares = np.zeros(len(rules))
        shares[kept] = stacked_shares(tables[kept], log_prior[kept], folds.training, folds.rows)
        return shares

    # The next recording may have other offsets or timing, so views that depend on either must pay.
    kept, n = np.ones(len(rules), bool), len(folds.rows)
    shares, views = stacked(kept), [VIEWS[offer.name] for offer in offers]
    for needs in np.transpose([(view.sees_offsets, view.time_locked) for view in views]):
        rest = kept & ~needs[owners]
        if rest.any() and (rest != kept).any() and folds.outside.any():
            others = stacked(rest)
            fits = rate(list(np.tensordot([shares, others], tables, 1)), folds.training, folds.rows)
            if n * (fits[1].loss - fits[0].loss) < tuning.PRICE:
                kept, shares = rest, others

    def ranked(own: Floats) -> Indices:
        """The offers by their sum of these. It is rounded, so that ties stay in their order."""
        return np.argsort(-np.bincount(owners, own).round(6), kind="stable")

    earned = kept
    kept = earned & np.isin(owners, ranked(shares)[: tuning.MOST_VIEWS])
    kernels, room = np.array([rule.width > 0 for rule in rules]), tuning.MOST_KERNEL_ENTRIES
    for i in ranked(shares * (kernels & kept)):
        if len(offers[i].centre) <= room:
            room -= len(offers[i].centre)
        else:
            kept[kernels & (owners == i)] = False
    if (kept != earned).any():
        shares = stacked(kept)
    # Subtracted, not used as a threshold, so that the shares are continuous in the data.
    shares = np.maximum(shares - tuning.LEAST_SHARE * shares.max(), 0)
    return [shares[owners == i] / shares.sum() for i in range(len(offers))]


class Mixture(NamedTuple):
    """The scores are the offsets plus those of each part. The greatest share comes first."""

    parts: list[Part]
    shares: list[float]
    covariances: list[Floats]
    offsets: Floats


def fit_mixture(
    names: Sequence[str], trials: Trials, scales: Scales, training: TrainingSet
) -> Mixture:
    """Rank the views on a sample of the trials, and fit the best to all."""

    few = trials.take(stratified_subset(training.codes, tuning.CHART_ROWS))
    chunks, length = list(scales.chunks(few)), few.usual_length
    if len(names) > 1 and not lose_directions(np.concatenate([chunk.power for chunk in chunks])):
        names = [name for name in names if not VIEWS[name].damped]

    def place(name: str) -> Chart:
        blocks = np.concatenate([VIEWS[name].blocks(chunk, scales) for chunk in chunks])
        return chart_of(VIEWS[name], blocks, length)

    charts = dict(zip(names, each(place, names, quick=trials.channels < 16), strict=True))
    short = [name for name in names if len(charts[name].gains) <= tuning.MOST_KERNEL_ENTRIES]
    landmarks = dict.fromkeys(short, tuning.MOST_EXACT_ROWS)
    rows, n_rules = stratified_subset(training.codes, tuning.RANKING_ROWS, at_least=3), 0
    if len(rows) < len(trials) and len(names) > 1:
        folds = Folds.of(training.subset(rows))
        offers = _offers(charts, trials.take(rows), scales, folds, landmarks)
        # The plain covariance is cheap, and its kernel gains the most from more trials.
        wanted = {"power": tuning.FEW_LANDMARKS} if "power" in landmarks else {}
        for offer, own in zip(offers, _shares(offers, folds), strict=True):
            kernels = own[[rule.width > 0 for rule in offer.rules]]
            if kernels.any():
                narrow = kernels[len(tuning.KERNELS) :].any()
                wanted[offer.name] = tuning.MOST_EXACT_ROWS if narrow else tuning.FEW_LANDMARKS
            elif not own.any() and offer.name not in wanted:
                del charts[offer.name]
        landmarks = wanted
        n_rules = sum(len(offer.rules) for offer in offers)
    folds = Folds.of(training)
    offers = _offers(charts, trials, scales, folds, landmarks)
    kept = [pair for pair in zip(offers, _shares(offers, folds), strict=True) if pair[1].any()]
    kept.sort(key=lambda pair: -pair[1].sum())

    rows, n_rules = folds.rows, n_rules or sum(len(offer.rules) for offer in offers)
    held_out = np.sum(
        [
            s * r.held_out[rows]
            for offer, own in kept
            for s, r in zip(own, offer.rules, strict=True)
        ],
        axis=0,
    )
    (temperature, offsets, least), (_, blind, most) = rate([held_out, 0 * held_out], training, rows)
    trust = credence(most - least, len(rows), n_rules)
    factors = np.ones(training.n_targets) * trust / temperature
    return Mixture(
        [offer.part(np.outer(own, factors)) for offer, own in kept],
        [float(own.sum()) for _, own in kept],
        [offer.covariances for offer, _ in kept],
        blind + trust * (offsets - blind),
    )
