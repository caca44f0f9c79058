"""Detect totals and pooled results. A row is excluded on strong evidence, and refused on weak."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from hiermeans.heterogeneity import estimate_dersimonian_laird_tau
from hiermeans.io import consistency, loading, numbers, spellings
from hiermeans.io.rows import Rows
from hiermeans.notes import make_keep_or_skip_error
from hiermeans.numerics.arrays import Array, Indices, Mask
from hiermeans.validation import Roles, is_count

STRONG_WORDS = (
    "overall|pooled|sub.?totals?|summary|meta.?analysis|[rfec]e.model"
    "|(?:random|fixed|common|equal).effects?"
)
# Alone, each of these could also be the name of a trial, as TOTAL and DIAMOND are.
WEAK_WORDS = "totals?|all|sum|average|mean|median|combined|prediction|diamond|theta|gesamt|summe"
SUMMARY_WORD = re.compile(rf"\b(?=[a-z]{{2}})(?:{STRONG_WORDS}|{WEAK_WORDS}|fixed|random)\b")
SUMMARY_LABEL = re.compile(
    rf"(?:(?:{STRONG_WORDS}|{WEAK_WORDS}|fixed|random|grand|sub|subgroup|group|effects?|estimates?"
    r"|results?|size|events|studies|trials|model|of|for|the|weighted|interval|ci|9\d|es|dl|d l|iv"
    r"|i v|mh|m h|peto|reml|ml|exp|[orh]r|s?md|rd) )++"
)
# The probabilities of a coincidence below which a row that sums others is excluded, is refused,
# and is excluded if its label is suspect. tests/io/test_summary_rows.py measures the error rates.
EXCLUSION_LEVEL, REFUSAL_LEVEL, SUSPECT_LEVEL = 1e-5, 2e-3, 0.01
MAX_SUM_COMPARISONS = 100_000  # rows, times the number of largest rows that are tried as sums
MAX_SUBGROUP_ROWS = 500  # above this, subgroups are not searched for their own summaries


def exclude_summary_rows(rows: Rows, used: Roles) -> None:
    """Exclude the rows that are summaries of others, and refuse those that may be."""
    labels = rows.labels
    if has_labels := any(labels):
        titles = [label or rows.get_title(row) for row, label in enumerate(labels.tolist())]
    else:  # "Total" occurs once in the first column, unlike a moderator's value such as "random"
        first = pd.Series(rows.cells[:, 0], dtype=object)
        titles = list(map(loading.format_cell, first.mask(first.duplicated(keep=False), "")))
    is_complete = ~np.isnan([rows.data[role] for role in used]).any(axis=0)
    additive = {
        role: values
        for role, values in rows.data.items()
        if "_total" in role or (role in used and (is_count(role) or role.endswith("exposure")))
    }
    is_stated = used[0] in ("estimate", "ratio")
    values = (
        consistency.compute_stated_effects(rows.data, used)
        if is_stated
        else np.array([*additive.values()])
    )
    weights = np.where(is_complete, 1 / values[1] if is_stated else values.sum(axis=0), np.nan)
    is_suspect, is_summary, doubts = _classify_labels(titles, weights)
    is_suspect |= (labels == "") & has_labels
    has_events = not is_stated and used[0].endswith("events")

    orders = _list_row_orders(rows, np.flatnonzero(~is_summary), is_complete) if additive else []
    sums = [match for order in orders for match in _find_sums(additive, order).items()]
    for row, probability in sums:
        # Studies are often labelled with a year, a number or a letter, and totals seldom are.
        label_factor = 1 if re.search(r"\d|^.?$", titles[row]) else 0.03
        level = SUSPECT_LEVEL if is_suspect[row] else EXCLUSION_LEVEL if has_events else 0
        is_summary[row] |= probability * label_factor < level
        if probability < REFUSAL_LEVEL:
            doubts[row] = "its counts are the sums of other rows"

    remaining = np.flatnonzero(~is_summary & is_complete)
    table = values[:, remaining]
    if not is_stated and any(is_summary[r] and weights[r] < table.sum() for r, _ in sums):
        # There are subtotals, and that of a single study repeats it.
        repeats = remaining[1:][(np.diff(table) == 0).all(axis=0)]
        doubts |= dict.fromkeys(repeats.tolist(), "it repeats the row above")
    # A total that was not updated, or a spreadsheet's sum of estimates and standard errors.
    errors = np.abs(table / (table.sum(axis=1, keepdims=True) - table) - 1).max(axis=0)
    tolerances = np.where(
        is_suspect[remaining], 0.25, 0.02 if has_events and remaining.size > 3 else 0
    )
    if remaining.size > 2:
        is_summary[remaining] |= is_suspect[remaining] & (errors < 1e-9)
        near_sums = remaining[errors < tolerances].tolist()
        doubts = dict.fromkeys(near_sums, "it is nearly the sum of the other rows") | doubts
    for row in _find_pooled_rows(values, remaining, titles, is_suspect) if is_stated else []:
        is_summary[row] |= is_suspect[row]
        doubts[row] = "its numbers are what pooling other rows gives"

    is_kept = np.isin(rows.lines, rows.options["keep"])
    if doubtful := [row for row in sorted(doubts) if not is_summary[row] and not is_kept[row]]:
        problems = (f"{rows.describe_row(row)}: {doubts[row]}" for row in doubtful)
        heading = "These rows may be totals or pooled results"
        raise make_keep_or_skip_error(
            heading, problems, rows.lines[doubtful].tolist(), rows.options
        )
    rows.remove_rows(is_summary & ~is_kept, "total")


def _classify_labels(titles: list[str], weights: Array) -> tuple[Mask, Mask, dict[int, str]]:
    """Flag the labels with a summary word, and those that can only be a summary's.

    The third result gives the reason for each row that is refused unless its numbers decide.
    """
    is_suspect, is_summary = np.zeros((2, len(titles)), bool)
    doubts = {}
    median_weight = np.median(np.nan_to_num(weights))
    # Most tables have no summary word, and one search of all the titles shows that faster.
    searched = titles if SUMMARY_WORD.search("\n".join(titles).casefold()) else []
    for row in [i for i, title in enumerate(searched) if SUMMARY_WORD.search(title.casefold())]:
        words = " ".join(spellings.split_words(spellings.BRACKETS.sub("", titles[row]))) + " "
        # "Overall 1974" is a study by Dr Overall.
        if SUMMARY_WORD.search(words) and not spellings.YEAR_IN_TEXT.search(words):
            is_strong = re.search(rf"\b(?:{STRONG_WORDS})\b", words)
            is_name = re.fullmatch(WEAK_WORDS, titles[row].casefold())
            is_suspect[row] = True
            if np.isnan(weights[row]):
                is_summary[row] = is_strong or SUMMARY_LABEL.fullmatch(words)
            else:
                is_summary[row] = not is_name and SUMMARY_LABEL.fullmatch(words)
            if is_strong or is_name or weights[row] > median_weight:
                doubts[row] = "its label looks like a summary's"
    return is_suspect, is_summary, doubts


def _list_row_orders(rows: Rows, candidates: Indices, is_complete: Mask) -> Iterator[Indices]:
    """Yield the orders in which to search for sums: with incomplete rows, without, and by group."""
    yield (complete := candidates[is_complete[candidates]])
    if complete.size < candidates.size:
        yield candidates
    for column in rows.cells[complete].T if complete.size < MAX_SUBGROUP_ROWS else []:
        codes, levels = pd.factorize(column)
        if levels.size <= complete.size / 2 and not any(map(numbers.is_number, levels)):
            yield complete[np.argsort(codes, kind="stable")]


def _find_sums(additive: dict[str, Array], order: Indices) -> dict[int, float]:
    """Map each row that sums consecutive other rows to the probability of that coincidence."""
    found: dict[int, float] = {}
    table = np.nan_to_num([values[order] for values in additive.values()]).T  # as SUM() does
    is_event = np.array([role.endswith("events") for role in additive])
    sizes = np.abs(table[:, list(map(is_count, additive))]).sum(axis=1)  # whole, so sums are exact
    is_part = np.ones(order.size, bool)
    # Smallest first, so that subtotals are removed before the grand total is tried.
    for row in np.argsort(sizes)[-max(2, MAX_SUM_COMPARISONS // (order.size + 1)) :].tolist():
        is_part[row] = False
        cumulative = np.r_[0, np.cumsum(sizes[is_part])]
        stops = np.searchsorted(cumulative, cumulative + sizes[row]).clip(max=cumulative.size - 1)
        starts = np.flatnonzero(cumulative[stops] == cumulative + sizes[row])
        position = is_part[:row].sum()
        parts = table[is_part]
        for start in sorted(starts.tolist(), key=lambda start: abs(start - position))[:20]:
            run = parts[start : stops[start]]
            if len(run) > 1 and (np.abs(run.sum(axis=0) - table[row]) < 1e-6).all():
                trials = order.size / 3 * (1 if position in (start, stops[start]) else order.size)
                probability = _estimate_coincidence(
                    run, is_event, trials if len(run) < len(parts) else 0
                )
                found[row] = min(probability, found.get(row, 1))
        is_part[row] = found.get(row, 1) > REFUSAL_LEVEL
    # Subtotals add up to the studies once, or twice with a grand total.
    study_sum = np.delete(sizes, list(found)).sum()
    if sizes[list(found)].sum() in (study_sum, 2 * study_sum):
        found = dict.fromkeys(found, float(np.prod(list(found.values()))))
    return {int(order[row]): probability for row, probability in found.items() if probability < 1}


def _estimate_coincidence(run: Array, is_event: Mask, trials: float) -> float:
    """Estimate the probability that a study equals the sum of `run`, in `trials` comparisons.

    `trials` is 0 if the run is all the other rows.
    """
    # Two Poisson counts of mean m are equal with a probability near 1 / sqrt(4 pi m).
    probability = np.prod(1 / np.sqrt(1 + 4 * np.pi * np.abs(run[:, is_event]).sum(axis=0)))
    # Sizes are often round and the arms equal, so count their steps and the arms' difference.
    sizes = run[:, ~is_event].astype(int)
    steps = np.abs(np.c_[sizes[:, :1], np.diff(sizes)]).sum(axis=0)
    probability /= np.prod(1 + steps / max(np.gcd.reduce(sizes, axis=None), 1))
    if trials:  # the run could have had any length
        return float(probability * trials * len(run))
    # A study is seldom as large as three or more together, so that is always refused.
    return float(probability if len(run) == 2 else min(probability / len(run), REFUSAL_LEVEL / 2))


def _find_pooled_rows(
    effects: Array, remaining: Indices, titles: list[str], is_suspect: Mask
) -> Iterator[int]:
    """Yield the rows that pool all other rows, or that each pool one block of a partition.

    One block could match by chance, but hardly a set of blocks that covers the whole table.
    """
    # A further pooled row may come first or last, and results may follow their studies.
    for order in (
        o[::step] for o in (remaining, remaining[1:], remaining[:-1]) for step in (1, -1)
    ):
        partitions: dict[int, list[int]] = {0: []}  # the pooled rows so far, by next position
        while partitions and (start := min(partitions)) < order.size:
            pooled = [*partitions.pop(start), int(order[start])]
            lengths = _match_pooled_lengths(
                effects[:, order[start]], effects[:, order[start + 1 :]]
            )
            partitions |= {start + 1 + length: pooled for length in lengths}
        pooled = partitions.get(order.size, [])
        surplus = order.size - 2 * len(pooled)  # how many more studies there are than results
        is_citation = len(pooled) == 1 and re.search(r"^\D+\d{4}\w?\)?$", titles[pooled[0]])
        if surplus >= 1 if is_suspect[pooled].all() else surplus >= 2 and not is_citation:
            yield from pooled


def _match_pooled_lengths(result: Array, studies: Array) -> list[int]:
    """Return each k for which `result` is the common-effect or DerSimonian-Laird pool of k rows."""
    y, se = studies
    lengths = np.arange(1, y.size + 1) if y.size < MAX_SUBGROUP_ROWS / 5 else np.array([y.size])
    is_member = np.arange(y.size) < lengths[:, None]
    member_se = np.where(is_member, se, np.inf)
    tau = estimate_dersimonian_laird_tau(y, member_se)  # not finite for k = 1
    weights = 1 / np.array([member_se**2, member_se**2 + tau[:, None] ** 2])
    estimate_matches = np.abs(weights @ y / weights.sum(axis=2) - result[0]) < 0.1 * result[1]
    se_matches = np.abs(result[1] * np.sqrt(weights.sum(axis=2)) - 1) < 0.05
    # The result of a single study repeats it exactly.
    is_possible = (lengths > 1) | (result == studies[:, :1].T).all()
    return lengths[(estimate_matches & se_matches).any(axis=0) & is_possible].tolist()
