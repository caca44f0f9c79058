"""Forest plots: of a fit, and of any table of intervals."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from hiermeans import characteristics
from hiermeans.plots import forest_notes, forest_rows, selection, table
from hiermeans.plots.effect_axis import get_effect_name, resolve_scale, validate_reference
from hiermeans.plots.forest_rows import LIMIT_COLUMNS, OWN_COLUMNS, POSTERIOR_COLUMNS
from hiermeans.plots.labels import Marks, parse_marks
from hiermeans.plots.style import (
    BLUE,
    GREY,
    ORANGE,
    PURPLE,
    add_legend,
    footnote,
    format_axis_label,
)
from hiermeans.plots.text import make_text_style, wrap_label
from hiermeans.posterior import NestedPosterior, Posterior
from hiermeans.scales import Scale

LABEL_STYLES = {
    "heading": {"weight": "bold"},
    "cluster": {"weight": "bold"},
    "mean": {"style": "italic"},
    "new": {"style": "italic"},
}


def forest(
    post: Posterior,
    *,
    name: str | None = None,
    units: str | None = None,
    level: float = 0.95,
    ratio: bool = False,
    scale: str | None = None,
    reference: float | None = 0,
    mark: Marks = None,
    plain: bool = False,
    sizes: pd.DataFrame | None = None,
    group: str = "study",
    favours: tuple[str, str] | None = None,
    by: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw each study's own and posterior intervals, then mu and a new study's effect.

    Columns give each study's size, own estimate, weight and posterior median, with tau and I²
    beneath. Of more than 250 studies, 30 are shown, the highest and lowest among them.

    With clusters, each cluster's mean heads its rows. Above 250 rows in all, only the clusters are
    shown, and of more than 250 clusters, 30.

    Parameters
    ----------
    level : float
        The probability of each interval.
    ratio : bool
        Short for ``scale="ratio"``.
    scale : {"linear", "ratio", "correlation", "proportion"}, optional
        Show effects as fitted, or turn them back from log ratios, Fisher's z or log odds. By
        default a binomial fit shows odds ratios or proportions, and any other is linear.
    reference : float or None
        The line of no effect, on the scale of the fit: 0 is a ratio of 1. Proportions have none.
    mark : float or dict, optional
        Draw labelled lines at values on the reported scale, such as ``{"threshold": 0.8}``.
    plain : bool
        Draw a narrow figure that prints only the posterior intervals.
    sizes : pandas.DataFrame, optional
        A table by label with each arm's events and total or its total alone, ``events`` and
        ``total``, or ``n``. A binomial fit has its own.
    group : str
        Your word for a study, such as "school".
    favours : tuple of str, optional
        What the left and the right side favour, such as ``("vaccine", "control")``.
    by : str, optional
        The moderator whose levels are subgroups; by default the fit's only category or, without
        any, its only 0/1 moderator. In the rows for mu, the others are at their medians or modes.

    Examples
    --------
    >>> import hiermeans as hm
    >>> counts = hm.datasets.bcg()
    >>> post = hm.fit(hm.effects.log_risk_ratio(counts))
    >>> ax = hm.plots.forest(post, name="risk ratio", ratio=True, sizes=counts, group="trial")
    """
    effect_scale = resolve_scale(scale, ratio, post)
    reference = validate_reference(reference, effect_scale)
    marks = parse_marks(mark, effect_scale.bounds)
    if favours and (isinstance(favours, str) or len(favours) != 2 or reference is None):
        raise ValueError(
            'favours names both sides of the reference line, as in ("treatment", "control"), '
            "so it needs two names and that line."
        )
    categorical_names = characteristics.get_moderator_names(post, numeric=False)
    indicator_names = characteristics.get_indicator_names(post)
    candidates = [
        name for name in categorical_names if name not in indicator_names
    ] or indicator_names
    if by is None and len(candidates) == 1:
        by = candidates[0]
    typical = characteristics.compute_typical_values(post, exclude=by)
    moderator_names = [] if plain else list(typical)
    if isinstance(post, NestedPosterior):
        has_room = len(post.labels) + len(post.theta_cluster) <= table.MAX_ROWS
        labels = post.labels if has_room else post.labels[:0]
        if by is not None:  # The rows are not sorted into subgroups.
            moderator_names.insert(0, by)
    else:
        labels = selection.select_studies(post, table.MAX_ROWS)
    studies = forest_rows.tabulate_studies(post, labels, level, moderator_names)
    sizes = post.counts if sizes is None and not plain else sizes
    # The columns of `totals` are summed over each subgroup, including the studies not drawn.
    totals = post.data[[]] if sizes is None else characteristics.select_sizes(sizes, post.labels)
    if not plain and selection.has_population(post):
        totals["weight"] = post.weights().where(post.data["se"].notna(), 0)
    rows = forest_rows.build_rows(post, studies, totals.astype(float), level, group, by, typical)

    left = _format_left_columns(rows)
    right = _format_right_columns(rows, effect_scale, level, plain)
    heading = "" if plain else group[:1].upper() + group[1:]
    styles = {row: LABEL_STYLES[kind] for row, kind in enumerate(rows["kind"]) if kind != "study"}
    ax = table.draw_table(ax, list(rows["label"]), 0.27, heading, left, right, styles)
    _draw_rows(ax, rows, effect_scale, reference, marks)
    ax.set_xlabel(format_axis_label(name or get_effect_name(effect_scale), units))
    if favours:
        _label_sides(ax, favours, effect_scale.to_reported(reference))
    notes = []
    if not plain:
        shared = "τ" if post.clusters is None else "τ and one ω"
        footnote(ax, forest_notes.describe_heterogeneity(post, effect_scale, level))
        notes = [
            *forest_notes.describe_model(post, effect_scale, group),
            table.describe_clipping(ax, effect_scale.to_reported(rows[LIMIT_COLUMNS].to_numpy())),
            "" if by is None else f"The subgroups share one {shared}.",
        ]
    if typical and selection.has_population(post):
        values = characteristics.format_moderator_values(typical)
        notes.append(f"The mean μ and the new {group} are at {values}.")
    footnote(ax, " ".join([*notes, forest_notes.describe_selection(post, labels, rows)]))
    return ax


def intervals(
    rows: pd.DataFrame | Mapping[Any, Any],
    *,
    columns: Sequence[str] = ("2.5%", "50%", "97.5%"),
    name: str = "value",
    units: str | None = None,
    ratio: bool = False,
    scale: str | None = None,
    reference: float | None = None,
    mark: Marks = None,
    headings: tuple[str, str] = ("", ""),
    colour: str = BLUE,
    ax: Axes | None = None,
) -> Axes:
    """Draw a dot and an interval for each row of a table, such as one fit under several priors.

    Parameters
    ----------
    rows : pandas.DataFrame or dict
        Up to 250 labelled rows, on the scale of the fit. A dict holds distributions, and each gives
        its median and central 95% interval.
    columns : sequence of str
        The columns of the lower limit, estimate and upper limit. The default suits
        ``post.summary()``.
    ratio, scale, reference, mark
        As for `forest`.
    headings : tuple of str
        What the labels are and what the numbers are, such as ``("Study left out", "Mean")``.

    Examples
    --------
    >>> import hiermeans as hm
    >>> post = hm.fit(hm.datasets.eight_schools())
    >>> ax = hm.plots.intervals({"A": post.theta["A"], "mean": post.mu}, mark={"target": 10})
    """
    if not 0 < len(rows) <= table.MAX_ROWS:
        raise ValueError(f"rows has {len(rows):,} rows, but must have from 1 to {table.MAX_ROWS}.")
    if not isinstance(rows, pd.DataFrame):
        probs = selection.compute_interval_probs(0.95)
        limits = np.array([distribution.ppf(probs) for distribution in rows.values()])
    elif len(columns) == 3 and set(columns) <= set(rows.columns):
        limits = rows[list(columns)].to_numpy(dtype=float)
    else:
        raise ValueError(
            f"The table has columns {list(rows.columns)}, not {list(columns)}. "
            "Name its lower limit, estimate and upper limit with columns=."
        )
    effect_scale = resolve_scale(scale, ratio)
    reference = validate_reference(reference, effect_scale)
    marks = parse_marks(mark, effect_scale.bounds)
    labels = list(rows.index if isinstance(rows, pd.DataFrame) else rows)
    column = (wrap_label(headings[1], 20, 3), table.format_intervals(limits, effect_scale))
    ax = table.draw_table(ax, labels, 0.3, headings[0], right=[column])
    # Only the narrower half must be in view, so one heavy tail cannot compress the others.
    widths = limits[:, 2] - limits[:, 0]
    narrower_rows = np.argsort(widths)[: len(limits) // 2 + 1]
    narrower_half = limits[narrower_rows]
    required = np.r_[limits[:, 1], narrower_half.ravel()]
    table.draw_effect_axis(ax, effect_scale, required, limits, reference, marks)
    table.draw_intervals(ax, np.arange(len(limits)), effect_scale.to_reported(limits), colour)
    ax.set_xlabel(format_axis_label(name, units))
    footnote(ax, table.describe_clipping(ax, effect_scale.to_reported(limits)))
    return ax


def _format_left_columns(rows: pd.DataFrame) -> list[table.Column]:
    """Return the columns of moderators and of sample sizes."""
    columns: list[table.Column] = [
        (wrap_label(name.removeprefix("moderator "), 12, 2), [wrap_label(x, 16, 1) for x in cells])
        for name, cells in rows.filter(like="moderator ").fillna("").items()
    ]
    for prefix in "treated_", "control_", "":
        names = [name for name in ("events", "total", "exposure") if prefix + name in rows]
        if names:
            counts = rows[[prefix + name for name in names]].to_numpy(dtype=float)
            cells = ["/".join(_format_size(size) for size in row if size >= 0) for row in counts]
            title = prefix.replace("_", "\n") + ("/".join(names) if len(names) > 1 else "size")
            columns.append((title.capitalize(), cells))
    return columns


def _format_size(size: float) -> str:
    return f"{size:,.0f}" if size >= 100 else f"{size:.3g}"  # An exposure can be fractional.


def _format_right_columns(
    rows: pd.DataFrame, scale: Scale, level: float, plain: bool
) -> list[table.Column]:
    """Return the columns of own estimates, weights and posteriors, or only the last if `plain`."""
    is_study = (rows["kind"] == "study").to_numpy()
    is_member = rows["kind"].isin(["study", "cluster"]).to_numpy()
    limits = rows[POSTERIOR_COLUMNS].to_numpy()
    # Each row of the population has its own decimals, as in a report's text.
    posterior = np.array(table.format_intervals(limits, scale, share_decimals=False), dtype=object)
    posterior[is_member] = table.format_intervals(limits[is_member], scale)
    if plain:
        return [(f"posterior median\n[{100 * level:g}% interval]", list(posterior))]
    own = np.array(table.format_intervals(rows[OWN_COLUMNS].to_numpy(), scale), dtype=object)
    own[is_study & (own == "")] = "not estimable"
    columns: list[table.Column] = []
    if is_study.any():
        columns.append((f"Own estimate\n[{100 * level:g}% CI]", list(own)))
    if "weight" in rows:
        columns.append(("Weight", [_format_weight(weight) for weight in rows["weight"]]))
    return [*columns, (f"Posterior median\n[{100 * level:g}% CrI]", list(posterior))]


def _format_weight(weight: float) -> str:
    if np.isnan(weight):
        return ""
    return "<0.1%" if weight and abs(weight) < 0.0005 else f"{weight:.1%}".replace("-", "−")


def _draw_rows(
    ax: Axes, rows: pd.DataFrame, scale: Scale, reference: float | None, marks: dict[str, float]
) -> None:
    """Draw each study's two intervals, a diamond for mu and an interval for theta_new."""
    own, posterior = (rows[names].to_numpy() for names in (OWN_COLUMNS, POSTERIOR_COLUMNS))
    kinds = "study", "cluster", "mean", "new"
    study, cluster, mean, new = (np.flatnonzero(rows["kind"] == kind) for kind in kinds)
    # A posterior can have a heavy tail unless the own estimate is finite.
    is_required = np.isfinite(own[:, 1]) | (rows["kind"] == "cluster").to_numpy()
    required = np.r_[posterior[is_required].ravel(), own[:, 1], posterior[:, 1]]
    # With one or two studies, mu's interval is far wider.
    extension = 0.6 if max(len(study), len(cluster)) > 2 else 2
    table.draw_effect_axis(ax, scale, required, np.r_[own, posterior], reference, marks, extension)
    own, posterior = map(scale.to_reported, (own, posterior))
    if study.size:
        weights = rows["weight"].to_numpy(dtype=float)[study] if "weight" in rows else None
        area = 14 if weights is None else np.maximum(60 * weights / weights.max(), 6)
        style: dict[str, Any] = {"marker": "s", "linewidth": 1, "label": "own estimate"}
        table.draw_intervals(ax, study - 0.18, own[study], GREY, area=area, **style)
        table.draw_intervals(ax, study + 0.18, posterior[study], BLUE, label="posterior")
    if cluster.size:
        style = {"marker": "D", "linewidth": 3, "area": 40, "label": "cluster mean"}
        table.draw_intervals(ax, cluster, posterior[cluster], PURPLE, **style)
    population = np.r_[mean, new]
    table.draw_intervals(ax, population, posterior[population], ORANGE, marker="D", area=22)
    for row in mean:
        corners = posterior[row, [0, 1, 2, 1]].clip(*ax.get_xlim())
        ax.fill(corners, row + np.array([0, -0.35, 0, 0.35]), color=ORANGE, linewidth=0)
        ax.axhline(row - 0.5, color=GREY, linewidth=0.6)
    add_legend(ax, 1)


def _label_sides(ax: Axes, favours: tuple[str, str], null_value: float) -> None:
    """State below the axis what each side of `null_value` favours."""
    left, right = (f"favours {wrap_label(name, 20, 1)}" for name in favours)
    for text, dx, alignment in (f"← {left}", -5, "right"), (f"{right} →", 5, "left"):
        style = make_text_style([text], ha=alignment, textcoords="offset points")
        ax.annotate(text, (null_value, 0), (dx, -31), ("data", "axes fraction"), **style)
    ax.xaxis.labelpad = 21
