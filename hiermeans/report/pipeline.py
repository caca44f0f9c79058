"""`analyse`: validate the settings, read the studies and fit the model."""

import os
import re
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from hiermeans import ImproperPosteriorError, fit
from hiermeans.io import read_table
from hiermeans.notes import OptionError
from hiermeans.report import measures, model_data, notes, row_checks, settings
from hiermeans.report.analysis import Analysis


def analyse(
    file: str | os.PathLike[str] | pd.DataFrame,
    measure: str,
    *,
    options: Mapping[str, Any] | None = None,
    good: str | None = None,
    prior: Any = None,
    threshold: float | None = None,
    moderators: Any = None,
    likelihood: str | None = None,
    repeats: str | None = None,
    cluster: Any = None,
    correlation: float = 0.5,
    beta_prior: Mapping[str, float] | None = None,
) -> Analysis:
    """Read the studies, compute their effects and fit the model, with a flat prior for mu.

    Parameters
    ----------
    file : str, path-like or pandas.DataFrame
        Anything that `hiermeans.read_studies` reads. A DataFrame gets the same checks.
    measure : str
        One of these, by what the file holds:

        - Counts in two arms: "odds ratio", "risk ratio" or "risk difference".
        - Events and totals: "proportion".
        - Events and person-time: "rate", or in two arms "rate ratio".
        - Means, sds and sizes: "mean difference" or "standardised mean difference".
        - Correlations and sizes: "correlation".
        - Ratios with limits: "odds ratio", "risk ratio", "hazard ratio", "rate ratio" or "ratio".
        - Estimates with standard errors or limits: any of the above, or "effect" for any other.

        If a column such as "estimate" holds logarithms or Fisher's z, say so: "log odds ratio",
        "Fisher's z". Counts, means and correlations are preferred to the file's own effects,
        unless ``columns=`` names those.
    options : dict, optional
        Keyword arguments for `hiermeans.read_studies`.
    good : {"lower", "higher"}, optional
        The direction of benefit. Without it, no result is called a benefit.
    prior : float or distribution, optional
        For tau, on the model's scale. A number is the scale of a half-normal prior. The default
        is flat, which has no units to get wrong but needs three studies. With `cluster`, it is
        the prior for omega too.
    threshold : float, optional
        An effect that would matter, on the reported scale: a ratio, not its logarithm.
    moderators : list of str, or str, optional
        Column names, or a formula as for `hiermeans.fit`. Text gives subgroups, numbers a slope.
    likelihood : {"binomial", "poisson", "normal"}, optional
        By default counts have their exact likelihood. Risk differences and clusters have only the
        normal approximation, and are refused if the counts are too small for it. "normal" accepts
        the approximation for any counts.
    repeats : {"independent"}, optional
        This or `cluster` is needed if a study's identifier repeats, or a label is blank.
    cluster : str or list of str, optional
        The columns that tell which rows come from one study. It selects the three-level model.
    correlation : float, default 0.5
        The assumed correlation of the sampling errors in one cluster, from 0 to below 1. Give 0
        if its rows come from different participants.
    beta_prior : dict, optional
        The sd of a normal prior about 0 for some coefficients, on the model's scale. It is needed
        if zero counts leave one unbounded, and the error then names it.

    Returns
    -------
    Analysis
        The fit as ``post``, the ``notes`` and ``cautions``, and tables such as ``overall``,
        ``studies``, ``classical`` and ``row_log``. Pass it to `paragraph`, `conclusions`, `draw`
        and `save`.

    Warns
    -----
    UserWarning
        For rows that were excluded or relabelled, as `hiermeans.read_studies` does.

    Raises
    ------
    ValueError
        If the file contradicts the measure or leaves its scale open, a setting is impossible or
        is needed, or there are too few studies for the prior.

    Examples
    --------
    >>> import hiermeans as hm
    >>> analysis = hm.report.analyse(hm.datasets.bcg(), "risk ratio", good="lower")
    >>> analysis.overall.loc["overall risk ratio"].round(2).tolist()
    [0.31, 0.48, 0.73]
    """
    effect_measure, is_scale_named = measures.parse_measure(measure)
    cluster_options = settings.parse_cluster(cluster, correlation, repeats)
    settings.validate_choices(good=good, likelihood=likelihood, repeats=repeats)
    settings.validate_threshold(threshold, effect_measure)
    prior_name, prior = settings.parse_prior(prior)
    if not isinstance(options or {}, Mapping):
        raise ValueError(
            f'options is {options!r}, but must be a dict, as in {{"missing": "drop"}}.'
        )
    moderators = (list(moderators) if pd.api.types.is_list_like(moderators) else moderators) or None

    try:
        reading = read_table(
            file,
            measures.get_column_sets(effect_measure, is_scale_named),
            mixed=bool(repeats or cluster),
            **{
                **(options or {}),
                "moderators": moderators,
                "cluster": cluster_options.get("cluster"),
            },
        )
        row_checks.require_selection(reading)
        row_checks.require_distinct_rows(reading)
    except OptionError as error:
        raise ValueError(error.format_for_template(options)) from None
    cautions = measures.validate_measure(reading, effect_measure, is_scale_named)
    if not (repeats or cluster):
        row_checks.require_independent_rows(reading)
    row_checks.require_shared_categories(reading)
    data = model_data.prepare_model_data(reading, effect_measure, likelihood, cluster_options)
    note_log = notes.collect_data_notes(reading, data, effect_measure, options or {})

    fit_options: dict[str, Any] = data.fit_options | {
        "tau_prior": prior,
        "moderators": moderators,
        "beta_prior": settings.parse_beta_prior(beta_prior),
    }
    try:
        post = fit(data.table, **fit_options)
    except ImproperPosteriorError:
        # The exclusions explain why fewer studies remain than the file has.
        message = _explain_improper_posterior(data.table, fit_options, effect_measure)
        raise ValueError(
            "\n".join([message, *notes.select_notes(note_log, "method")[1:]])
        ) from None
    if "Intercept" not in post.design or (moderators and post.design.shape[1] == 1):
        raise ValueError(f"moderators is {moderators!r}, but needs an intercept and a moderator.")
    if post.counts is None and any("events" in name for name in reading.used):
        is_requested = likelihood == "normal"
        cautions += model_data.check_approximation(post, data.table, effect_measure, is_requested)
    cautions += settings.check_prior(prior, post, effect_measure)
    cautions += settings.check_threshold(threshold, good, post.data, effect_measure)
    cautions += settings.check_moderators(post)
    for text in notes.select_notes(note_log, "input"):
        warnings.warn(f"{reading.name}: {text}", stacklevel=2)
    return Analysis(
        file=None if isinstance(file, pd.DataFrame) else Path(file).expanduser(),
        measure=effect_measure,
        good=good,
        threshold=threshold,
        moderators=moderators,
        prior_name=prior_name,
        prior=prior,
        post=post,
        note_log=note_log + [notes.ReportNote("caution", text) for text in cautions],
        reading=reading,
        model_data=data,
        options=dict(options or {}),
        fit_options=fit_options,
        repeats=repeats,
    )


def _explain_improper_posterior(
    table: pd.DataFrame, options: dict[str, Any], measure: measures.Measure
) -> str:
    """Return the cause, with a remedy that `analyse` takes."""
    if names := options.get("cluster"):
        return settings.describe_required_prior(table.groupby(names).ngroups, "cluster", measure)
    # At a fixed tau, only an unbounded mean or coefficient can be the cause.
    fixed: dict[str, Any] = options | {"tau": 1, "tau_prior": None}
    try:
        fit(table, tau=1, likelihood=options["likelihood"], measure=options.get("measure"))
    except ImproperPosteriorError:
        return (
            "In every study the same kind of cell is zero, as when one arm never has an event. "
            "The exact likelihood then bounds the effect on one side only, and gives no "
            'estimate. Set likelihood = "normal" for a rough one that adds 0.5 to the cells.'
        )
    try:
        fit(table, **fixed)
    except ImproperPosteriorError as error:
        message = re.sub(r"scipy\.stats\.norm\(0, (.*?)\)", r"\1", str(error))
        remedy = " Keep the entries that beta_prior has." if options["beta_prior"] else ""
        return (
            f"{message.replace('beta_prior=', 'beta_prior = ')} A number there is the sd of a "
            f"normal prior about 0, on the scale of {measure.the_scale}.{remedy}"
        )
    return settings.describe_required_prior(len(table), "study", measure)
