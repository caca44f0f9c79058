"""Every value that BDA3 prints, beside ours, with a computed verdict on the difference.

printed_values.ipynb, beside this file, shows the table that `audit` returns, and the tests pin it.
The rules for a verdict are in verdicts.py.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from verdicts import (
    Finding,
    check_bound,
    classify_value,
    compute_sd_mcse,
    get_printed_value,
    make_binomial_tail,
    make_empirical_tail,
    make_normal_tail,
    make_quantile_tail,
)

import hiermeans as hm
from hiermeans.book import printed

_PROBS = dict(zip(printed.table_5_5.columns, printed.TRANSCRIPT["probs"], strict=True))

ALLOWANCE = 0.2  # On the deviance scale, for Table 7.1, which gives no number of draws.
RUN_COUNT = 1000  # Repeats of BDA3's replications, for the checks, which we can only simulate.
_SETTINGS = {
    "probs": "probabilities of the quantiles",
    "rubin_1981/n": "Rubin (1981): students in each school",
    "table_5_3/draws": "Table 5.3: draws",
    "section_5_5/pr_max_gt_28_4/draws": "Pr(max θ > 28.4): draws",
    "section_5_5/pr_A_gt_C/draws": "Pr(A > C): draws",
    "table_5_4/draws": "Tables 5.4 and 5.5: draws",
    "section_5_6/page": "section 5.6: page of the results",
    "section_5_7/priors_8_schools": "section 5.7: priors, eight schools",
    "section_5_7/priors_3_schools": "section 5.7: priors, three schools",
    "section_5_7/three_schools": "section 5.7: the three schools",
    "section_5_7/half_cauchy_plausible_below": "section 5.7: τ judged plausible below",
    "section_5_7/realistic_tau_max": "section 5.7: τ judged realistic below",
    "figure_6_12/draws": "Figure 6.12: draws",
    "table_7_1/columns": "Table 7.1: models",
}


def audit() -> pd.DataFrame:
    """Compare every printed value with ours.

    Returns
    -------
    pandas.DataFrame
        The fields of `Finding`, indexed by key, and ``table``: where the appendix shows it.
    """
    schools = hm.fit(hm.datasets.eight_schools())
    trials = hm.fit(hm.effects.log_odds_ratio(hm.datasets.beta_blockers()))
    tables = {
        "Table 5.2": _audit_table_5_2(schools),
        "Table 5.3": _audit_table_5_3(schools),
        "Section 5.5": _audit_section_5_5(schools),
        "Table 5.4, data": _audit_table_5_4_data(trials),
        "Table 5.4": _audit_table_5_4(trials),
        "Table 5.5": _audit_table_5_5(trials),
        "Section 5.6": _audit_section_5_6(trials),
        "Section 5.7": _audit_section_5_7(schools),
        "Section 6.5": _audit_section_6_5(schools),
        "Table 7.1": _audit_table_7_1(schools),
        "Settings": _list_settings(),
    }
    rows = [
        {"table": name, **finding._asdict()}
        for name, findings in tables.items()
        for finding in findings
    ]
    return pd.DataFrame(rows).set_index("key")


def _audit_quantiles(
    key: str, row: str, marginal: Any, decimals: int, draws: int
) -> Iterator[Finding]:
    for index, (name, prob) in enumerate(_PROBS.items()):
        tail = make_quantile_tail(marginal.cdf, prob, draws)
        yield classify_value(f"{key}/{index}", row, marginal.ppf(prob), decimals, tail, column=name)


def _audit_datum(key: str, label: Any, column: str, post: hm.Posterior, decimals: int) -> Finding:
    row = f"{'school' if isinstance(label, str) else 'trial'} {label}"
    return classify_value(key, row, post.data.loc[label, column], decimals, column=column)


def _audit_table_5_2(post: hm.Posterior) -> Iterator[Finding]:
    for index, school in enumerate(post.labels):
        for key, name in (("y", "estimate"), ("sigma", "se")):
            yield _audit_datum(f"table_5_2/{key}/{index}", school, name, post, 0)
            # Here it is our value that is rounded, to a whole number.
            rubin = _audit_datum(f"rubin_1981/{key}/{index}", school, name, post, 0)
            yield rubin._replace(column=f"Rubin's {name}", decimals=2 if key == "y" else 1)


def _audit_table_5_3(post: hm.Posterior) -> Iterator[Finding]:
    for school, theta in post.theta.items():
        key = f"table_5_3/quantiles/{school}"
        yield from _audit_quantiles(key, f"school {school}", theta, 0, printed.draws["table_5_3"])


def compute_classical(data: pd.DataFrame) -> dict[str, tuple[str, float]]:
    """Compute the numbers of section 5.5 that are printed to one decimal and need no draws."""
    mu = hm.fit(data, tau=0).mu
    theta_a = hm.fit(data, tau=10).theta["A"]
    return {
        "pooled_mean": ("pooled mean", mu.mean()),
        "pooled_var": ("pooled variance", mu.std() ** 2),
        "pooled_se": ("pooled standard error", mu.std()),
        "pooled_95/0": ("pooled 95% interval, lower", mu.ppf(0.025)),
        "pooled_95/1": ("pooled 95% interval, upper", mu.ppf(0.975)),
        "chi2": ("chi-square", (((data["estimate"] - mu.mean()) / data["se"]) ** 2).sum()),
        "theta_A_at_tau10/mean": ("school A's mean given τ = 10", theta_a.mean()),
        "theta_A_at_tau10/sd": ("school A's sd given τ = 10", theta_a.std()),
    }


def _audit_section_5_5(post: hm.Posterior) -> Iterator[Finding]:
    prefix = "section_5_5/"
    text = printed.section_5_5
    size = len(post.labels)
    ours, rubin = compute_classical(post.data), compute_classical(printed.rubin_1981)
    rounded_limits = {
        "pooled_95/0": text["pooled_mean"] - 2 * text["pooled_se"],
        "pooled_95/1": text["pooled_mean"] + 2 * text["pooled_se"],
    }
    for key, (name, value) in ours.items():
        from_rounded = rounded_limits.get(key, math.nan)
        yield classify_value(
            prefix + key, name, value, 1, unrounded=rubin[key][1], from_rounded=from_rounded
        )
    yield classify_value(prefix + "chi2_df", "degrees of freedom", size - 1, 0)

    key = prefix + "expected_order_stats/"
    _, mean = ours["pooled_mean"]
    sd = math.sqrt((post.data["se"] ** 2).mean())
    yield classify_value(key + "mean", "order statistics: their mean", mean, 0)
    yield classify_value(key + "sd", "order statistics: their sd", sd, 0)
    for rank in range(size):
        # An order statistic is the quantile function at a beta-distributed probability.
        value = mean + sd * stats.beta(size - rank, rank + 1).expect(stats.norm.ppf)
        yield classify_value(
            f"{key}values/{rank}", f"expected order statistic {rank + 1}", value, 0
        )

    prob_a_exceeds_c = post.prob_greater("A", "C")
    for key, name, prob in (
        ("pr_max_gt_28_4", "max θ > 28.4", post.prob_max_exceeds(28.4)),
        ("pr_A_gt_C", "A > C", prob_a_exceeds_c),
    ):
        draws = text[key]["draws"]
        tail = make_binomial_tail(prob, draws)
        yield classify_value(
            f"{prefix}{key}/count", f"draws of {draws} with {name}", draws * prob, 0, tail
        )
    tail = make_binomial_tail(prob_a_exceeds_c, draws, unit=1 / draws)
    yield classify_value(prefix + "pr_A_gt_C/value", "Pr(A > C)", prob_a_exceeds_c, 3, tail)
    yield check_bound(
        prefix + "pr_A_ge_28_upper_bound", "Pr(A ≥ 28) is below", post.theta["A"].sf(28), 1
    )
    yield classify_value(prefix + "pr_tau_gt_25_approx", "Pr(τ > 25) is about", post.tau.sf(25), 1)
    yield check_bound(
        prefix + "density_tau_above_10_over_density_0_upper_bound",
        "τ's density past 10, over that at 0, is below",
        post.tau.pdf(range(10, 100)).max() / post.tau.pdf(0),
        1,
    )


def _audit_table_5_4_data(post: hm.Posterior) -> Iterator[Finding]:
    for index, trial in enumerate(post.labels):
        yield _audit_datum(f"table_5_4/rows/{index}/log_odds", trial, "estimate", post, 3)
        yield _audit_datum(f"table_5_4/rows/{index}/sd", trial, "se", post, 3)


def _audit_table_5_4(post: hm.Posterior) -> Iterator[Finding]:
    for index, (trial, theta) in enumerate(post.theta.items()):
        key = f"table_5_4/rows/{index}/quantiles"
        yield from _audit_quantiles(key, f"trial {trial}", theta, 2, printed.draws["table_5_4"])


def _audit_table_5_5(post: hm.Posterior) -> Iterator[Finding]:
    rows = ("mu", "μ", post.mu), ("tau", "τ", post.tau), ("predicted", "new θ", post.theta_new)
    for key, name, marginal in rows:
        yield from _audit_quantiles(
            f"table_5_5/{key}", name, marginal, 2, printed.draws["table_5_5"]
        )


def _audit_section_5_6(post: hm.Posterior) -> Iterator[Finding]:
    prefix = "section_5_6/"
    draws = printed.draws["table_5_5"]
    mu, tau = post.mu, post.tau
    relative_decrease = 1 - tau.pdf(0) / tau.pdf(tau.mode())
    yield classify_value(
        prefix + "density_at_0_below_mode_approx",
        "τ's density: fall from mode to 0",
        relative_decrease,
        2,
    )
    given = post.given_tau(np.linspace(0, tau.ppf(0.995)))
    for index, name, value in ((0, "lowest", min), (1, "highest", max)):
        key = f"{prefix}E_mu_given_tau_range/{index}"
        yield classify_value(key, f"E(μ | τ, y), {name}", value(given.mu_mean), 2)
    yield check_bound(
        prefix + "sd_mu_given_tau_varies_by_factor_over",
        "sd(μ | τ, y) varies by a factor above",
        given.mu_sd.max() / given.mu_sd.min(),
        0,
        above=True,
    )
    fixed = hm.fit(post.data, tau=0.13).mu.std()
    yield classify_value(prefix + "sd_mu_given_tau_0_13", "sd(μ | τ = 0.13, y)", fixed, 3)
    tail = make_normal_tail(mu.std(), compute_sd_mcse(mu, draws))
    yield classify_value(prefix + "sd_mu_marginal", "sd(μ | y)", mu.std(), 3, tail)
    for index, name, prob in ((0, "lower", 0.025), (1, "upper", 0.975)):
        tail = make_quantile_tail(lambda ratio: mu.cdf(np.log(ratio)), prob, draws)
        key = f"odds_ratio_95/{index}"
        pooled = hm.fit(post.data, tau=0).mu.ppf(prob)
        yield classify_value(prefix + key, f"odds ratio, {name}", math.exp(mu.ppf(prob)), 2, tail)
        yield classify_value(
            f"{prefix}pooled_{key}", f"pooled odds ratio, {name}", math.exp(pooled), 2
        )
    prob_positive = post.theta_new.sf(0)
    tail = make_binomial_tail(prob_positive, draws, unit=1 / draws)
    yield classify_value(
        prefix + "pr_new_effect_positive_just_over", "Pr(new θ > 0)", prob_positive, 2, tail
    )


def _audit_section_5_7(post: hm.Posterior) -> Iterator[Finding]:
    prefix = "section_5_7/"
    name = "flat prior: 95% of τ's posterior is below"
    yield check_bound(prefix + "uniform_posterior_mostly_below", name, post.tau.ppf(0.95), 0)
    low, high = np.sqrt(stats.invgamma(1).interval(0.9))
    name = "inverse-gamma(1, 1): 95% of τ's prior is"
    yield check_bound(prefix + "ig_1_1_prior_range/0", f"{name} above", low, 1, above=True)
    yield check_bound(prefix + "ig_1_1_prior_range/1", f"{name} below", high, 0)
    for key, name, prior in (("tau", "τ", None), ("tau2", "τ²", hm.priors.flat_on_variance())):
        for size in range(1, len(post.labels) + 1):
            with suppress(hm.ImproperPosteriorError):
                hm.fit(post.data.head(size), tau_prior=prior)
                break
        yield classify_value(
            f"{prefix}min_J_proper/uniform_{key}", f"fewest groups, flat on {name}", size, 0
        )


def _audit_section_6_5(post: hm.Posterior) -> Iterator[Finding]:
    prefix = "section_6_5/"
    draws = printed.draws["figure_6_12"]
    # The sd's divisor does not change its p-value.
    statistics: dict[str, Any] = {"max": np.max, "min": np.min, "mean": np.mean, "sd": np.std}
    checks = {
        k: hm.predictive_check(post, T, RUN_COUNT * draws, rng=1) for k, T in statistics.items()
    }
    for name, check in checks.items():
        tail = make_binomial_tail(check.p_value, draws, unit=1 / draws)
        yield classify_value(
            f"figure_6_12/p/{name}", f"p-value of the {name}", check.p_value, 2, tail
        )
    for index, name, extreme, prob in ((0, "lowest", min, 0.025), (1, "highest", max, 0.975)):
        theta = extreme(post.theta.values(), key=lambda each: each.mean())
        tail = make_normal_tail(theta.mean(), theta.std() / math.sqrt(draws))
        key = f"{prefix}posterior_means_range/{index}"
        yield classify_value(key, f"{name} posterior mean", theta.mean(), 0, tail)
        theta = post.theta["A"]
        tail = make_quantile_tail(theta.cdf, prob, draws)
        yield classify_value(
            f"{prefix}school_A_95/{index}", f"school A, {prob:.1%}", theta.ppf(prob), 0, tail
        )
        replicates = checks[extreme.__name__].replicated.reshape(RUN_COUNT, draws)
        runs = np.array([extreme(run) for run in replicates])
        key = f"{prefix}y_rep_range/{index}"
        yield classify_value(
            key, f"{name} replicate", float(np.median(runs)), 0, make_empirical_tail(runs)
        )


def _audit_table_7_1(post: hm.Posterior) -> Iterator[Finding]:
    table = hm.compare(post.data)
    table.loc["-2lppd (loo)"] = table.loc["-2lppd"].where(table.loc["loo"].notna())
    keys = [key for key in printed.TRANSCRIPT["table_7_1"] if key != "columns"]
    aic_and_dic = ["-2lpd_mle", "k", "aic", "-2lpd", "p_dic", "dic"]
    rows = [*aic_and_dic, "-2lppd", "p_waic1", "p_waic2", "waic", "-2lppd (loo)", "p_loo", "loo"]
    totals = {"dic": ("-2lpd", "p_dic"), "waic": ("-2lppd", "p_waic2"), "loo": ("-2lppd", "p_loo")}
    row_names = printed.CRITERION_NAMES | {"-2lppd (loo)": "−2 lppd, under LOO"}
    findings: dict[tuple[str, str], Finding] = {}
    for key, row in zip(keys, rows, strict=True):
        for index, (model, ours) in enumerate(table.loc[row].items()):
            # AIC, and DIC with tau fixed, need no draws. A count of parameters is not doubled.
            is_simulated = model == "hierarchical" or row not in aic_and_dic
            allowance = ALLOWANCE / (2 if key.startswith("p_") else 1) if is_simulated else 0
            classify = partial(
                classify_value, f"table_7_1/{key}/{index}", row_names[row], ours, 1, column=model
            )
            parts = [findings[part, model] for part in totals.get(row, ())]
            # The sum of two rounded rows explains a total only if both of them are explained.
            if parts and not {"blank", "unexplained"} & {part.verdict for part in parts}:
                classify = partial(classify, from_rounded=parts[0].printed + 2 * parts[1].printed)
            findings[row, model] = classify(allowance=allowance)
    yield from findings.values()


def _list_settings() -> Iterator[Finding]:
    """Yield the printed settings and counts, which need no recomputation."""
    for key, name in _SETTINGS.items():
        value = get_printed_value(key)
        items = enumerate(value) if isinstance(value, list) else [("", value)]
        yield from (Finding(f"{key}/{index}".rstrip("/"), name, "", item) for index, item in items)
    for index, row in enumerate(printed.TRANSCRIPT["table_5_4"]["rows"]):
        yield Finding(f"table_5_4/rows/{index}/study", "Table 5.4: trials", "", row["study"])
