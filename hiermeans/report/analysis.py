"""A fitted analysis and the tables that are computed from it."""

from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hiermeans import Posterior, characteristics, fit
from hiermeans.io import ReadResult
from hiermeans.posterior.nested import NestedPosterior
from hiermeans.report import classical, diagnostics, sensitivity, settings, units
from hiermeans.report.measures import Measure
from hiermeans.report.model_data import ModelData
from hiermeans.report.moderators import compute_contrasts, describe_terms, get_representative_values
from hiermeans.report.notes import ReportNote, select_notes
from hiermeans.report.sensitivity import PROBS, QUANTILES
from hiermeans.scales import Scale

CORRELATIONS = (0, 0.5, 0.9)  # that the sensitivity analysis tries


@dataclass(frozen=True, eq=False, repr=False)
class Analysis:
    """The result of `analyse`. Each table is computed on first access, and cached.

    Attributes
    ----------
    file : pathlib.Path or None
        The file that was read, or None for a DataFrame.
    measure : Measure
        The measure of effect.
    good : str or None
        As passed to `analyse`.
    threshold : float or None
        As passed to `analyse`.
    moderators : list of str, str or None
        As passed to `analyse`.
    prior_name : str
        The name of the prior for tau.
    prior : distribution or None
        That prior, as `hiermeans.fit` takes it.
    post : hiermeans.Posterior
        The fit, on the model's scale and with any moderators.
    note_log : list of tuple
        Every note, as a ``category`` ("method", "input" or "caution") and a ``text``.
    """

    file: Path | None
    measure: Measure
    good: str | None
    threshold: float | None
    moderators: Any
    prior_name: str
    prior: Any
    post: Posterior
    note_log: list[ReportNote]
    reading: ReadResult
    model_data: ModelData
    options: dict[str, Any]
    fit_options: dict[str, Any]  # ``post`` is fit(model_data.table, **fit_options)
    repeats: str | None

    def __repr__(self) -> str:
        return "\n".join(
            [
                f"Analysis of {self.measure.the_scale} in {self.reading.name}",
                *str(self.post).splitlines()[:-1],  # less the hint on the posterior's methods
                *(f"CAUTION: {text}" for text in self.cautions),
            ]
        )

    @property
    def notes(self) -> list[str]:
        """Where the effects came from, and which studies were selected, dropped or corrected."""
        return select_notes(self.note_log, "method")

    @property
    def cautions(self) -> list[str]:
        """What the user should check before relying on the results."""
        return select_notes(self.note_log, "caution")

    @property
    def table(self) -> pd.DataFrame:
        """The rows that were read, as `hiermeans.read_studies` returns them."""
        return self.reading.table

    @property
    def row_log(self) -> pd.DataFrame:
        """Each data line's ``label``, ``status`` and ``reason``, by its number in the file.

        The status is "analysed", "filtered" (by ``where`` or ``skip``) or "excluded".
        """
        return self.model_data.row_log

    @property
    def unit(self) -> str:
        """The noun for an independent unit, either "study" or "cluster"."""
        return units.get_unit_noun(self.post)

    def get_column_headers(self) -> dict[str, str]:
        """Return the file's header for each role in the analysis."""
        sizes = self.model_data.sizes
        moderators = list(self.post.moderators) if self.moderators else []
        headers = {
            role.replace("_", " "): header
            for role in ["label", *self.reading.used, *([] if sizes is None else sizes)]
            if (header := self.reading.headers.get(role))
        }
        for kind, names in ("moderator", moderators), ("cluster", self.fit_options.get("cluster")):
            headers |= {f"{kind} {number}": name for number, name in enumerate(names or [], 1)}
        return headers

    def get_settings(self) -> dict[str, str]:
        """Return, as text, the settings that were in effect and the version of hiermeans."""
        beta_priors = self.fit_options["beta_prior"] or {}
        values = {
            "file": self.reading.name,
            "measure": self.measure.name,
            "options": self.options,
            "good": self.good,
            "prior": self.prior_name,
            "threshold": self.threshold,
            "moderators": self.moderators,
            "likelihood": self.post.likelihood,
            "beta_prior": {name: float(each.std()) for name, each in beta_priors.items()} or None,
            "repeats": self.repeats,
            "cluster": self.fit_options.get("cluster"),
            "correlation": self.fit_options.get("correlation"),
            "hiermeans version": version("hiermeans"),
        }
        return {name: str(value) for name, value in values.items()}

    @cached_property
    def plain(self) -> Posterior:
        """The fit without moderators, which gives the overall effect."""
        if not self.moderators:
            return self.post
        return fit(self.model_data.table, tau_prior=self.prior, **self.model_data.fit_options)

    @cached_property
    def overall(self) -> pd.DataFrame:
        """Medians and 95% intervals of the overall effect, a new study's effect, tau and I².

        With moderators, the residual tau and I² replace the new study's effect. Clusters add omega,
        and I² at each level.
        """
        measure = self.measure
        rows = {f"overall {measure.name}": measure.reported(self.plain.mu.ppf(PROBS))}
        fits = {"": self.plain, "residual ": self.post} if self.moderators else {"": self.post}
        if not self.moderators:
            rows[f"{measure.name} in a new {self.unit}"] = measure.reported(
                self.plain.theta_new.ppf(PROBS)
            )
        for prefix, post in fits.items():
            rows[f"{prefix}τ ({measure.scale})"] = post.tau.ppf(PROBS)
            if isinstance(post, NestedPosterior):
                rows[f"{prefix}ω ({measure.scale})"] = post.omega.ppf(PROBS)
                for level in "between", "within":
                    share = post.i_squared_by_level[level]
                    rows[f"{prefix}I² {level} clusters (%)"] = 100 * share.ppf(PROBS)
            if post.data["se"].count() > post.design.shape[1]:
                rows[f"{prefix}I² (%)"] = 100 * post.i_squared.ppf(PROBS)
        return pd.DataFrame(list(rows.values()), list(rows), QUANTILES)

    @cached_property
    def studies(self) -> pd.DataFrame:
        """Each study's own and posterior 95% intervals as reported, its weight and its sizes."""
        own = self.post.own_estimates()[["lower", "estimate", "upper"]].add_prefix("own ")
        posterior = self.post.summary(PROBS)[QUANTILES].tail(len(own)).set_axis(own.index)
        table = self.measure.reported(own.join(posterior.add_prefix("posterior ")))
        weight = "weight (%)" if self.post.likelihood == "normal" else "approximate weight (%)"
        table[weight] = 100 * self.post.weights()
        return pd.concat([table, self.model_data.sizes], axis=1)

    @cached_property
    def clusters(self) -> pd.DataFrame:
        """Each cluster's posterior 95% interval as reported, its rows and their total weight."""
        if self.post.clusters is None:
            return pd.DataFrame(columns=QUANTILES)
        weights = self.post.weights().groupby(units.get_unit_labels(self.post), sort=False)
        summary = self.post.summary(PROBS)[QUANTILES]
        table = self.measure.reported(summary[summary.index.str.startswith("theta_cluster[")])
        return table.set_axis(weights.size().index).assign(
            **{"results": weights.size(), "weight (%)": 100 * weights.sum()}
        )

    @cached_property
    def classical(self) -> pd.DataFrame:
        """`hiermeans.classical` without moderators, as reported. It is empty for one study.

        Counts in two arms add the Mantel-Haenszel common effect, if it is finite. Clusters have
        only REML.
        """
        used = self.reading.used
        return classical.tabulate_estimates(self.post, self.model_data, self.measure, used)

    @cached_property
    def q_tests(self) -> pd.DataFrame:
        """Cochran's Q and, with moderators, the residual Q and their Wald test at the REML tau.

        They assume independent rows, so the table is empty with clusters.
        """
        return classical.tabulate_q_tests(self.post)

    @cached_property
    def places(self) -> dict[str, Any]:
        """``post.at`` each category, and each numeric moderator's minimum, median and maximum.

        The other moderators stay at their median or mode. Without moderators, the only entry is
        the fit itself.
        """
        typical = characteristics.compute_typical_values(self.post)
        points = [
            typical | {name: value}
            for name in typical
            for value in get_representative_values(self.post, name)
        ]
        return {
            f"where {characteristics.format_moderator_values(point)}": self.post.at(point)
            for point in points
        } or {"": self.post}

    @cached_property
    def targets(self) -> dict[str, tuple[str, Scale]]:
        """The name and scale of the overall effect and each coefficient, by key in `by_prior`."""
        measure = self.measure
        return {"mu": (f"overall {measure.name}", measure.shown)} | {
            f"beta[{term}]": (f"{measure.contrast_name} {phrase}", measure.contrast_scale)
            for term, phrase in describe_terms(self.post).items()
        }

    @cached_property
    def contrasts(self) -> pd.DataFrame:
        """The effects of each moderator in an interaction or a curve, at stated typical values.

        They replace its main effect, which `coefficients` omits. An additive model has no rows.
        """
        contrasts = compute_contrasts(self.post, self.model_data.table, self.fit_options)
        rows = {
            f"{self.measure.contrast_name} {phrase}": self.measure.contrast_scale.to_reported(
                values
            )
            for phrase, values in contrasts.items()
        }
        return pd.DataFrame(list(rows.values()), list(rows), QUANTILES)

    @cached_property
    def coefficients(self) -> pd.DataFrame:
        """The moderators' coefficients, as factors for a ratio and otherwise as fitted."""
        rows = {
            name: scale.to_reported(self.post.beta[key.removeprefix("beta[")[:-1]].ppf(PROBS))
            for key, (name, scale) in self.targets.items()
            if key != "mu"
        }
        return pd.DataFrame(list(rows.values()), list(rows), QUANTILES)

    @cached_property
    def by_moderator(self) -> pd.DataFrame:
        """The mean effect and a new study's at each of `places`, on the reported scale."""
        rows = [
            np.r_[population.mu.ppf(PROBS), population.theta_new.ppf(PROBS)]
            for population in self.places.values()
        ]
        names = "mean", f"new {self.unit}"
        columns = [f"{name} {quantile}" for name in names for quantile in QUANTILES]
        return pd.DataFrame(self.measure.reported(np.array(rows)), list(self.places), columns)

    @property
    def direction(self) -> str:
        """Either "below" or "above", for the good direction or else that of the overall effect."""
        if self.good or self.measure.shown.null_value is None:
            return "below" if self.good == "lower" else "above"
        return "below" if self.plain.mu.median() < 0 else "above"

    @property
    def marks(self) -> list[float]:
        """No effect, which a proportion lacks, and any other threshold, on the model's scale."""
        marks = dict.fromkeys([self.measure.shown.null_value, self.threshold])
        return [self.measure.modelled(mark) for mark in marks if mark is not None]

    @cached_property
    def probabilities(self) -> pd.DataFrame:
        """The probabilities that the mean and a new study's effect pass each of `marks`."""
        rows = {
            f"{self.direction} {self.measure.reported(mark):.10g} {condition}".strip(): [
                marginal.cdf(mark) if self.direction == "below" else marginal.sf(mark)
                for marginal in (population.mu, population.theta_new)
            ]
            for mark in self.marks
            for condition, population in self.places.items()
        }
        return pd.DataFrame(list(rows.values()), list(rows), ["overall", f"new {self.unit}"])

    @cached_property
    def by_prior(self) -> pd.DataFrame:
        """`under_priors` for the chosen prior, then flat, half-normal and half-Cauchy ones.

        More than 1,000 groups of counts get only the first two of those alternatives.
        """
        alternatives = settings.make_alternative_priors(self.prior, self.post.data, self.measure)
        alternatives.pop(self.prior_name, None)
        if sensitivity.is_very_slow(self.post):
            alternatives = dict(list(alternatives.items())[:2])
        return self._refit("tau_prior", self.prior_name, alternatives).rename_axis("prior")

    @cached_property
    def by_correlation(self) -> pd.DataFrame:
        """The columns of `by_prior` at the chosen correlation and, with clusters, at others."""
        alternatives = {f"{value:g}": value for value in CORRELATIONS if self.unit == "cluster"}
        return self._refit("correlation", f"{self.post.correlation:g}", alternatives)

    def _refit(self, option: str, current: str, alternatives: dict[str, Any]) -> pd.DataFrame:
        """Tabulate this fit as the row `current`, then a refit at each other value of `option`."""
        rows = {current: sensitivity.compute_quantiles(self.plain, self.post)}
        for name, value in alternatives.items():
            if name != current:
                options = self.fit_options | {option: value}
                rows[name] = sensitivity.fit_quantiles(self.model_data.table, **options)
        return sensitivity.tabulate_refits(rows, option)

    @cached_property
    def left_out(self) -> pd.Index:
        """The labels that `by_study` tries. Of over 30, each may shift a median by half a digit."""
        resolutions = {}
        for key, (_, scale) in self.targets.items():
            interval = scale.to_reported(self.by_prior[key].iloc[0].to_numpy())
            exponent = Decimal(scale.format_interval(interval)[1]).as_tuple().exponent
            # Towards 0, where every scale is defined.
            neighbour = interval[1] - np.copysign(10.0 ** int(exponent) / 2, interval[1])
            resolutions[key] = abs(scale.to_model(neighbour) - scale.to_model(interval[1]))
        return sensitivity.select_units(self.post, resolutions)

    @cached_property
    def by_study(self) -> pd.DataFrame:
        """`without_each_study` under the chosen prior, for the studies or clusters `left_out`."""
        table = self.model_data.table
        return sensitivity.refit_without_units(self.post, table, self.fit_options, self.left_out)

    @cached_property
    def checks(self) -> pd.DataFrame:
        """`model_checks`, with a fixed seed and any sizes that the file has."""
        return diagnostics.model_checks(self.post, sizes=self.model_data.sizes, rng=1)
