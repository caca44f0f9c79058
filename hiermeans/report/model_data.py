"""Convert the rows that were read into the table that is fitted, and select its likelihood."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import pandas as pd

from hiermeans import Posterior, approximation, characteristics, effects, validation
from hiermeans.io import ReadResult
from hiermeans.notes import Note
from hiermeans.report.formatting import join_words
from hiermeans.report.measures import RAW_DATA, Measure
from hiermeans.validation import ESTIMATES


class ModelData(NamedTuple):
    """The arguments for `fit`, and how they were derived from the rows that were read."""

    table: pd.DataFrame  # includes the moderators and clusters
    fit_options: dict[str, Any]  # those that every refit shares: the likelihood and any clusters
    sizes: pd.DataFrame | None  # the first set of SIZE_COLUMNS that is complete and valid
    effect_notes: list[Note]
    row_log: pd.DataFrame


def prepare_model_data(
    reading: ReadResult, measure: Measure, likelihood: str | None, cluster_options: dict[str, Any]
) -> ModelData:
    """Select the likelihood, and compute the effects if it is the normal one."""
    options = _select_likelihood(reading, measure, likelihood, bool(cluster_options))
    table = rows = reading.table
    notes: list[Note] = []
    if options["likelihood"] == "normal" and reading.used != ESTIMATES:
        effect = measure.effect if reading.used == measure.inputs else effects.from_interval
        table, notes = effects.compute_with_notes(
            effect, rows.filter([*reading.used, "confidence_level"])
        )
        table = table.join(rows.drop(columns=list(ESTIMATES), errors="ignore"))
    row_log = reading.row_log.copy()
    lines = reading.analysed_lines
    row_log.loc[lines, "label"] = rows.index
    row_log.loc[lines[~rows.index.isin(table.index)], ["status", "reason"]] = (
        "excluded",
        "nobody or everybody had the event",
    )
    sizes = _extract_sizes(table, reading.used)
    return ModelData(table, options | cluster_options, sizes, notes, row_log)


def _select_likelihood(
    reading: ReadResult, measure: Measure, requested: str | None, has_clusters: bool
) -> dict[str, Any]:
    """Return ``likelihood`` and ``measure`` for `fit`: the exact ones, unless none applies."""
    kind = approximation.EXACT_LIKELIHOODS.get(measure.name)
    if kind is None:
        reason = f"the {measure.name} has only the normal likelihood"
    elif reading.used != measure.inputs:
        reason = f"that needs each study's {RAW_DATA[measure.inputs]}"
    elif has_clusters:
        reason = "cluster needs the normal likelihood"
    elif requested in (None, kind.name):
        return {"likelihood": kind.name, "measure": measure.name}
    else:
        reason = f'the exact likelihood of the {measure.name} is "{kind.name}"'
    if requested not in (None, "normal"):
        raise ValueError(f'likelihood is "{requested}", but {reason}. Set it to None.')
    return {"likelihood": "normal"}


def check_approximation(
    post: Posterior, counts: pd.DataFrame, measure: Measure, is_requested: bool
) -> Iterator[str]:
    """Reject a biased normal approximation to `counts`, or yield a caution if it `is_requested`."""
    score = approximation.compute_bias_score(measure.name, counts, post.design.to_numpy())
    if score <= approximation.MAX_BIAS_SCORE:
        return
    remedies = []
    if measure.name not in approximation.EXACT_LIKELIHOODS:
        remedies.append('set measure = "risk ratio"')
    if post.clusters is not None:
        remedies.append("analyse one row of each cluster with cluster = None")
    if is_requested:
        remedies.append("set likelihood = None")
    text = (
        "The counts are too small for the normal approximation: it may bias a pooled "
        f"{measure.name} by {score:.2f} standard errors, and the limit is "
        f"{approximation.MAX_BIAS_SCORE}. For the exact likelihood, {join_words(remedies)}."
    )
    if not is_requested:
        raise ValueError(f'{text} To accept the approximation, set likelihood = "normal".')
    yield text


def _extract_sizes(table: pd.DataFrame, used: tuple[str, ...]) -> pd.DataFrame | None:
    """Return valid counts or sizes. The reader validates only those that the measure needs."""
    candidates = sorted(characteristics.SIZE_COLUMNS, key=lambda names: names != used)
    for names in filter(set(table).issuperset, candidates):
        columns = {name: validation.convert_to_floats(name, table[name]) for name in names}
        sizes = pd.DataFrame(columns, table.index)
        is_invalid = any(violation.rows.any() for violation in validation.find_violations(columns))
        if sizes.notna().all(axis=None) and not is_invalid:
            return sizes.astype(dict.fromkeys(filter(validation.is_count, names), "int64"))
    return None
