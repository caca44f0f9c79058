"""What a posterior is made from, and the validation of the data and sizes that a user passes."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hiermeans.likelihoods import CountLikelihood, Likelihood, NormalLikelihood, select_likelihood
from hiermeans.models.glmm.model import CountModel
from hiermeans.models.glmm.propriety import UnboundedCoefficientError
from hiermeans.models.interface import BetaPriors, Model
from hiermeans.models.nested import NestedModel
from hiermeans.models.normal import NormalModel
from hiermeans.numerics.arrays import Array
from hiermeans.numerics.errors import ImproperPosteriorError
from hiermeans.numerics.prior import TauPrior
from hiermeans.posterior.clusters import Clusters
from hiermeans.posterior.moderators import Design
from hiermeans.validation import describe_type_error, format_list, require_columns, validate_columns

MAX_ELEMENTS = 250_000_000  # in a table of draws by groups: 2 GB


class Inputs(NamedTuple):
    """Validated data and priors, in objects that nothing else refers to."""

    labels: pd.Index
    likelihood: Likelihood
    design: Design | None
    component_priors: dict[str, float | TauPrior]  # a prior or a fixed value, by name
    beta_priors: BetaPriors
    clusters: Clusters | None = None

    def create_model(self) -> Model:
        """Return the model that these data and priors call for."""
        likelihood, clusters, priors = self.likelihood, self.clusters, self.beta_priors
        design = self.design.matrix if self.design else np.ones((1, 1))  # one row for all groups
        if clusters:
            return NestedModel(likelihood, design, priors, clusters.codes, clusters.correlation)
        if not isinstance(likelihood, CountLikelihood):
            return NormalModel(likelihood, design, priors)
        try:
            return CountModel(likelihood, design, priors)
        except UnboundedCoefficientError as error:
            message = _describe_unbounded(error.direction, self.design)
            raise ImproperPosteriorError(message) from None


def _describe_unbounded(direction: Array, design: Design | None) -> str:
    """Name the coefficients that move along a direction, and a prior that bounds them."""
    prefix = "The posterior is improper: the zero cells leave no study that bounds"
    if design is None:
        return (
            f"{prefix} mu from {'above' if direction[0] > 0 else 'below'}. Give mu a proper prior, "
            "such as mu_prior=scipy.stats.norm(0, 2), and tau one too."
        )
    indices = np.flatnonzero(np.abs(direction) > 1e-6).tolist()
    # An intercept depends on the moderators' origin, so a prior for the others is safer.
    indices = [k for k in indices if np.ptp(design.matrix[:, k])] or indices
    sds = {design.names[k]: 2 / (np.ptp(design.matrix[:, k]) or 1) for k in indices}
    priors = ", ".join(f'"{name}": scipy.stats.norm(0, {sd:.2g})' for name, sd in sds.items())
    return (
        f"{prefix} the coefficient of {', '.join(sds)}. Merge a sparse subgroup with another, or "
        f"add a proper prior, such as beta_prior={{{priors}}}."
    )


def validate_table(data: Any, name: str, measure: str | None) -> tuple[pd.Index, Likelihood]:
    """Return the labels of a table, and the likelihood ``name`` of its columns."""
    if not isinstance(data, pd.DataFrame):
        raise ValueError(
            f"{describe_type_error(data)} For arrays use estimate= and se=; for a file, "
            "hm.read_studies(path)."
        )
    headers = data.columns.tolist()
    # A column variance stands for se.
    kind = select_likelihood(name, measure, [*headers, "se"] if "variance" in headers else headers)
    _require_group_count(kind, len(data))
    names = [*kind.columns, "variance"] if "se" in kind.columns else kind.columns
    names = [name for name in names if name in headers]
    if len(set(headers)) < len(headers):
        require_columns(data, names)
    return _create_likelihood(kind, {name: data[name].to_numpy() for name in names}, data.index)


def validate_arrays(labels: Any, **arrays: Any) -> tuple[pd.Index, Likelihood]:
    """Return the labels and the normal likelihood of separate columns."""
    arrays = {name: values for name, values in arrays.items() if values is not None}
    if len(arrays) < 2 or "estimate" not in arrays:
        raise ValueError("Pass a table with columns estimate and se, or estimate= and se=.")
    indexes = [each.index for each in (*arrays.values(), labels) if isinstance(each, pd.Series)]
    if not all(index.equals(indexes[0]) for index in indexes[1:]):
        raise ValueError(
            "The Series have different indexes, or the same in a different order, so it is unclear "
            "which values belong together. Put them in one DataFrame and pass that."
        )
    sizes = {name: len(values) if np.ndim(values) else 1 for name, values in arrays.items()}
    _require_group_count(NormalLikelihood, max(sizes.values()))
    if len(set(sizes.values())) > 1:
        lengths = " and ".join(f"{name} has {size} values" for name, size in sizes.items())
        raise ValueError(f"The lengths differ: {lengths}. Give one of each for every study.")
    size = sizes["estimate"]
    if labels is None:
        index = indexes[0] if indexes else pd.RangeIndex(size)
    elif isinstance(labels, str | set | frozenset) or not np.iterable(labels):
        raise ValueError(f"labels must be a list with one label for each study, not {labels!r}.")
    elif len(index := pd.Index(labels, copy=True, tupleize_cols=False)) != size:
        raise ValueError(f"The lengths differ: {len(index)} labels for {size} studies.")
    return _create_likelihood(NormalLikelihood, arrays, index)


def _require_group_count(kind: type[Likelihood], count: int) -> None:
    if count > kind.max_groups:
        raise ValueError(
            f"There are {count:,} groups, and the limit is {kind.max_groups:,} ({kind.name})."
        )
    if not count:
        raise ValueError("There are no studies. Give at least one row.")


def _create_likelihood(
    kind: type[Likelihood], columns: dict[str, Any], labels: pd.Index
) -> tuple[pd.Index, Likelihood]:
    if "se" in columns and "variance" in columns:
        raise ValueError("There are both se and variance. Keep one, since they could disagree.")
    if not labels.is_unique:
        duplicates = labels[labels.duplicated()].unique()
        raise ValueError(
            "Each study needs a label of its own. Rename these duplicate labels:"
            + format_list(map(str, duplicates), len(duplicates))
        )
    labels = labels.to_flat_index().copy()
    arrays = dict(zip(columns, validate_columns(columns, list(columns), labels), strict=True))
    if "variance" in arrays:
        arrays["se"] = np.sqrt(arrays["variance"])
    return labels, kind(arrays)


def validate_count(count: Any, noun: str, group_count: int, limit: int = MAX_ELEMENTS) -> int:
    """Return a number of draws or the like, if it is a positive integer within the limit."""
    if isinstance(count, bool) or not isinstance(count, int | np.integer) or int(count) < 1:
        raise ValueError(f"The number of {noun} must be a positive integer, not {count!r}.")
    maximum = min(limit // (group_count + 3), MAX_ELEMENTS)  # tau, mu and theta_new are three more
    if int(count) > maximum:
        raise ValueError(
            f"{count:,} {noun} for {group_count:,} groups pass the limit. Ask for at most "
            f"{maximum:,} {noun} at a time."
        )
    return int(count)
