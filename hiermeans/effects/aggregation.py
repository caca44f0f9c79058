"""Reduce several rows to one: a group's observations, or a study's effect sizes."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from hiermeans import validation


def group_means(rows: pd.DataFrame, *, value: Any, by: Any) -> pd.DataFrame:
    """Summarise one row an observation as one row a group: ``estimate``, ``se`` and ``n``.

    The standard error is s / sqrt(n), where s is the sd within groups, pooled over all of them.
    A small group's own sd would often be far too low, and a group of one has none.

    Parameters
    ----------
    rows : pandas.DataFrame
        The observations. Missing values are refused.
    value, by : str
        The columns of the measurement and of the group. Groups come out in sorted order.

    Examples
    --------
    >>> import hiermeans as hm, pandas as pd
    >>> rows = pd.DataFrame({"store": ["a", "a", "b"], "sales": [3, 5, 9]})
    >>> hm.effects.group_means(rows, value="sales", by="store").round(2).to_dict("list")
    {'estimate': [4.0, 9.0], 'se': [1.0, 1.41], 'n': [2, 1]}
    """
    validation.require_columns(rows, [value, by])
    y = validation.convert_to_floats(value, rows[value])
    group, labels = pd.factorize(rows[by], sort=True)
    if (bad := np.flatnonzero(np.isnan(y) | (group < 0))).size:
        shown = rows[[by, value]].iloc[bad[: validation.MAX_LISTED]].itertuples()
        problems = (
            f"row {row}: {by} is {name!r} and {value} is {cell!r}" for row, name, cell in shown
        )
        raise ValueError(
            f"Every row needs a group and a finite number. Correct these, or remove them, as with "
            f"rows.dropna(subset={[by, value]}):{validation.format_list(problems, bad.size)}"
        )
    groups = pd.Series(y).groupby(group)
    n = np.bincount(group)
    squares = (groups.var(ddof=0) * n).sum()
    if not squares:
        raise ValueError(f"{value} does not vary within any group, so there is no sd to pool.")
    pooled_variance = squares / (y.size - n.size)
    columns = {"estimate": groups.mean().to_numpy(), "se": np.sqrt(pooled_variance / n), "n": n}
    return pd.DataFrame(columns, pd.Index(np.asarray(labels), name=by))


def combine(table: pd.DataFrame, *, by: Any, correlation: float = 0.5) -> pd.DataFrame:
    """Combine the rows of each study into their plain mean.

    Least squares, by contrast, could give a row a negative weight.

    Parameters
    ----------
    table : pandas.DataFrame
        Columns ``estimate`` and ``se`` (or ``variance``). Any other column that is constant
        within every study is kept.
    by : str or array_like
        The column that names each row's study, or those names. It may also be the name of the
        index. Rows are grouped by the values as they are.
    correlation : float
        Between the errors of two rows of one study, from 0 to 1.

    Examples
    --------
    >>> import hiermeans as hm, pandas as pd
    >>> rows = pd.DataFrame({"study": ["A", "A", "B"], "estimate": [1, 3, 5], "se": [2, 2, 1]})
    >>> hm.effects.combine(rows, by="study").round(2).to_dict("index")
    {'A': {'estimate': 2.0, 'se': 1.73}, 'B': {'estimate': 5.0, 'se': 1.0}}
    """
    if not (isinstance(correlation, Real) and 0 <= correlation <= 1):
        raise ValueError(f"correlation is {correlation!r}, but must be a number from 0 to 1.")
    has_variance = "variance" in getattr(table, "columns", ()) and "se" not in table
    y, spread = validation.validate_columns(
        table, ("estimate", "variance" if has_variance else "se")
    )
    se = np.sqrt(spread) if has_variance else spread
    if pd.api.types.is_list_like(by):
        studies = pd.Index(by.reindex(table.index) if isinstance(by, pd.Series) else by)
    elif by == table.index.name and by not in table:
        studies = table.index
    else:
        validation.require_columns(table, [by])
        studies = pd.Index(table[by])
    if len(studies) != len(table) or studies.isna().any() or "" in studies:
        raise ValueError(f"by must name a study for each of the {len(table):,} rows, with no gap.")
    group, labels = studies.factorize()
    k, total, squares = (np.bincount(group, weights) for weights in (None, se, se**2))
    variance = ((1 - correlation) * squares + correlation * total**2) / k**2
    columns = {"estimate": np.bincount(group, y) / k, "se": np.sqrt(variance)}
    result = pd.DataFrame(columns, labels.rename(studies.name or "study"))
    others = table.drop(columns=["estimate", "se", "variance", result.index.name], errors="ignore")
    constant = others.loc[:, (others.groupby(group).nunique(dropna=False) == 1).all()]
    return result.join(constant[~studies.duplicated()].set_axis(result.index))
