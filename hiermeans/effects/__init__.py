"""Effect sizes: from what studies report to an estimate and its standard error.

Each function takes a pandas table and returns a new one, with the columns ``estimate`` and ``se``,
that `hiermeans.fit` accepts. Differences are treated minus control, and ratios treated over
control. Counts are the columns ``treated_events``, ``treated_total``, ``control_events`` and
``control_total``. Means are ``treated_mean``, ``treated_sd``, ``treated_total`` and the same for
``control``. A function of counts warns if they are too small for the normal approximation,
and names the call that fits them exactly. The book's appendix on files gives every formula.
"""

from hiermeans.effects.aggregation import combine, group_means
from hiermeans.effects.measures import compute_with_notes as compute_with_notes
from hiermeans.effects.measures import (
    fisher_z,
    from_interval,
    log_odds_ratio,
    log_rate,
    log_rate_ratio,
    log_risk_ratio,
    logit_proportion,
    mean_difference,
    risk_difference,
    standardized_mean_difference,
)
from hiermeans.validation import COUNTS as COUNTS
from hiermeans.validation import MEANS as MEANS

__all__ = [
    "combine",
    "fisher_z",
    "from_interval",
    "group_means",
    "log_odds_ratio",
    "log_rate",
    "log_rate_ratio",
    "log_risk_ratio",
    "logit_proportion",
    "mean_difference",
    "risk_difference",
    "standardized_mean_difference",
]
