"""The independent units of a fit, on which the checks and the influence analysis work."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from hiermeans import Posterior, effects
from hiermeans.numerics.arrays import Array


class Units(NamedTuple):
    """The studies whose likelihoods depend on their effects, or else the clusters' plain means."""

    labels: pd.Index
    averaging: sparse.csr_array  # (unit, row): the weight of each row in each unit's mean
    se: Array  # of each mean
    effect_sd: Array  # of each true mean, at the posterior medians of tau and omega

    def average_rows(self, values: Array) -> Array:
        """Average the last axis of `values` within each unit."""
        return (self.averaging @ values.T).T


def get_unit_noun(post: Posterior) -> str:
    """Return "cluster" or "study"."""
    return "study" if post.clusters is None else "cluster"


def get_unit_labels(post: Posterior) -> pd.Index:
    """Return each row's own label, or else a text for its cluster, such as "district 11"."""
    if (clusters := post.clusters) is None:
        return post.labels
    name = clusters.factorize()[1].name or clusters.name
    texts = [" ".join(map(str, each)) if type(each) is tuple else str(each) for each in clusters]
    return pd.Index([f"{name} {text}" if text.isdigit() else text for text in texts])


def count_units(post: Posterior) -> int:
    """Return the number of units, without any study whose likelihood is constant."""
    return get_unit_labels(post)[post.data_model.has_data].nunique()


def build_units(post: Posterior) -> Units:
    """Group the rows of `post` into units."""
    data = post.data
    rows = np.flatnonzero(data["se"].notna())
    codes, labels = get_unit_labels(post)[rows].factorize()
    row_counts = np.bincount(codes)
    averaging = sparse.csr_array((1 / row_counts[codes], (codes, rows)), (len(labels), len(data)))
    estimates = data.iloc[rows]
    if post.clusters is not None:
        estimates = effects.combine(estimates, by=codes, correlation=post.correlation)
    se = estimates["se"].to_numpy()
    omega = post.omega.median() if hasattr(post, "omega") else 0
    return Units(labels, averaging, se, np.hypot(post.tau.median(), omega / np.sqrt(row_counts)))
