"""Interpret a fit's moderators: name its coefficients, and compute contrasts at typical values."""

import itertools
import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from hiermeans import Posterior, characteristics, fit
from hiermeans.numerics.arrays import Array
from hiermeans.posterior.moderators import Design
from hiermeans.report.sensitivity import PROBS


def get_representative_values(post: Posterior, name: str) -> list:
    """Return the levels of the moderator `name`, or its minimum, lower median and maximum."""
    column = post.moderators[name]
    is_numeric = name in characteristics.get_moderator_names(post, numeric=True)
    values = column.quantile([0, 0.5, 1], "lower") if is_numeric else column.sort_values()
    return values.unique().tolist()


def describe_terms(post: Posterior) -> dict[str, str]:
    """Return a phrase such as "per unit of dose" for each coefficient that is reported.

    The main effect of a moderator in an interaction or a curve is omitted. It applies only where
    the other terms are 0, such as in the year 0, so `compute_contrasts` replaces it.
    """
    main_effects = _find_main_effects(post)
    nonadditive = _find_nonadditive_moderators(post)
    phrases = {}
    for term in post.design.columns.drop("Intercept"):
        name, phrase = main_effects.get(term, (None, f"for the term {term}"))
        if name not in nonadditive:
            phrases[term] = phrase
    return phrases


def compute_contrasts(
    post: Posterior, table: pd.DataFrame, options: Mapping[str, Any]
) -> dict[str, Array]:
    """Return quantiles, by phrase, of the effect of each moderator in an interaction or a curve.

    Each effect is evaluated at the representative values of every moderator that shares a term
    with it. `post` is ``fit(table, **options)``.
    """
    contrasts = {}
    typical = characteristics.compute_typical_values(post)
    for name, partners in _find_nonadditive_moderators(post).items():
        design = Design(post.moderators, post.labels, options["moderators"])
        conditions = [
            {other: typical[other] for other in partners} | {partner: value}
            for partner in partners
            for value in get_representative_values(post, partner)
        ]
        for condition in conditions or [{}]:
            suffix = f" where {characteristics.format_moderator_values(condition)}"
            for phrase, weights in _generate_contrasts(post, design, name, typical | condition):
                key = phrase + suffix if condition else phrase
                if weights.any() and key not in contrasts:
                    contrasts[key] = _fit_contrast(post, table, options, weights)
    return contrasts


def _find_main_effects(post: Posterior) -> dict[str, tuple[str, str]]:
    """Return the moderator and the phrase, by design column, for slopes and level contrasts."""
    numeric_names = characteristics.get_moderator_names(post, numeric=True)
    effects = {name: (name, f"per unit of {name}") for name in numeric_names}
    for name in characteristics.get_moderator_names(post, numeric=False):
        reference, *levels = map(
            characteristics.format_moderator_value, get_representative_values(post, name)
        )
        # An indicator's column has its bare name.
        effects[name] = name, f"for {name} {levels[0]} against {reference}"
        for factor, level in itertools.product([name, f"C({name})", f"C(`{name}`)"], levels):
            effects[f"{factor}[T.{level}]"] = name, f"for {name} {level} against {reference}"
    return effects


def _find_nonadditive_moderators(post: Posterior) -> dict[str, list[str]]:
    """Map each moderator in an interaction or a function to the others that share its terms."""
    partners: dict[str, list[str]] = {}
    for term in post.design.columns.difference(["Intercept", *_find_main_effects(post)]):
        names = [
            name for name in post.moderators if re.search(rf"(?<!\w){re.escape(name)}(?!\w)", term)
        ]
        for name in names:
            known = partners.setdefault(name, [])
            known += [other for other in names if other not in (name, *known)]
    return partners


def _generate_contrasts(
    post: Posterior, design: Design, name: str, point: dict[str, Any]
) -> Iterator[tuple[str, Array]]:
    """Yield a phrase and the coefficients' weights for each effect of `name` at `point`."""

    def compute_difference(value: Any, reference: Any) -> Array:
        rows = [design.build_row(point | {name: x})[0] for x in (value, reference)]
        return rows[0] - rows[1]

    values = get_representative_values(post, name)
    if name not in characteristics.get_moderator_names(post, numeric=True):
        pairs = [(values[0], level) for level in values[1:]]
    else:
        low, high = values[0], values[-1]
        difference = compute_difference(high, low)
        # An irregular fraction, since an odd function such as a cubic is linear at its midpoint.
        partial = compute_difference(low + 0.3 * (high - low), low)
        if np.allclose(partial, 0.3 * difference, rtol=1e-9, atol=0):
            yield f"per unit of {name}", difference / (high - low)
            return
        pairs = list(itertools.pairwise(values))
    for reference, value in pairs:
        texts = map(characteristics.format_moderator_value, (value, reference))
        yield f"for {name} {' against '.join(texts)}", compute_difference(value, reference)


def _fit_contrast(
    post: Posterior, table: pd.DataFrame, options: Mapping[str, Any], weights: Array
) -> Array:
    """Return the quantiles of weights @ beta, by a refit in which it is a coefficient.

    The linear reparametrisation keeps the priors, which are flat or else normal about 0.
    """
    design = post.design.drop(columns="Intercept")
    weights = weights[post.design.columns != "Intercept"]
    priors = options["beta_prior"] or {}
    sds = np.array([priors[name].std() if name in priors else np.inf for name in design])
    transform = np.eye(weights.size)
    if weights[np.isinf(sds)].any():
        pivot = np.argmax(np.isinf(sds) * np.abs(weights) / design.to_numpy().std(axis=0))
    else:
        # A rotation of the standardised coefficients keeps them independent.
        block = np.flatnonzero(weights)
        pivot = block[0]
        scaled = weights[block] * sds[block]
        rotation = np.linalg.qr(scaled[:, None], mode="complete").Q.T
        transform[np.ix_(block, block)] = rotation / sds[block]
        sds[block] = 1
        sds[pivot] = np.linalg.norm(scaled)
    transform[pivot] = weights
    terms = (design @ np.linalg.inv(transform)).add_prefix("contrast term ")
    beta_prior = {
        name: stats.norm(0, sd) for name, sd in zip(terms, sds, strict=True) if sd < np.inf
    }
    overrides = {"moderators": list(terms), "beta_prior": beta_prior}
    refit = fit(table.join(terms), **{**options, **overrides})
    return refit.beta[terms.columns[pivot]].ppf(PROBS)
