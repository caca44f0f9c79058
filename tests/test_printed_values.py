"""The package reproduces what BDA3 prints, and the appendix shows every printed value.

A printed value may be out by its rounding and by the Monte Carlo error of its number of draws, or
by 0.2 in Table 7.1. The exceptions are pinned to values computed outside the package.
"""

import json
import re
from pathlib import Path

import audit
import nbformat
import numpy as np
import pytest
import verdicts
from bs4 import BeautifulSoup
from scipy import stats

import hiermeans as hm

ROOT = Path(__file__).parents[1]
AGREEMENTS = {"rounding", "holds", "allowance", "Monte Carlo", "blank", "setting"}

# The exact values are from brute-force quadrature (see reference/exact.json) or closed forms, and
# are good to their last digit.
EXCEPTIONS = {
    "table_5_3/quantiles/F/4": ("18.6", "unexplained"),
    "table_5_3/quantiles/H/4": ("25.6", "unusual draws"),
    "section_5_5/pr_max_gt_28_4/count": ("13.7", "unusual draws"),  # 200 times 0.0685
    "section_5_5/chi2": ("4.71", "unrounded data"),
    "section_5_5/theta_A_at_tau10/mean": ("14.24", "unrounded data"),
    # 225 (1 - B) + B^2 V_mu, with B = 225/325 and V_mu = 30.5
    "section_5_5/theta_A_at_tau10/sd": ("9.16", "unrounded data"),
    "section_5_5/pooled_95/0": ("-0.30", "rounded inputs"),
    "section_5_5/pooled_95/1": ("15.67", "rounded inputs"),
    # 7.686 - 12.884 * 1.4236, the last being the expected maximum of eight standard normals
    "section_5_5/expected_order_stats/values/7": ("-10.66", "unexplained"),
    "table_5_4/rows/6/quantiles/2": ("-0.3490", "unexplained"),
    "table_5_5/tau/0": ("0.0078", "unexplained"),
    "table_5_5/tau/1": ("0.0705", "unexplained"),
    "section_5_6/density_at_0_below_mode_approx": ("0.32", "unexplained"),
    "section_5_6/sd_mu_given_tau_0_13": ("0.0621", "unexplained"),
    "section_5_6/sd_mu_marginal": ("0.0655", "unexplained"),
    "section_5_6/pr_new_effect_positive_just_over": ("0.065", "unexplained"),
    "table_7_1/aic_m2lpd/1": ("59.348", "unexplained"),
    "table_7_1/aic/1": ("61.348", "unexplained"),
    "table_7_1/dic_m2lpd/1": ("59.348", "unexplained"),
    "table_7_1/dic/1": ("61.348", "unexplained"),
    "table_7_1/m2lppd_loo/1": ("61.12", "unexplained"),
    "table_7_1/p_loo/1": ("0.67", "unexplained"),
    "table_7_1/dic/2": ("63.09", "rounded inputs"),  # 57.4 + 2 * 2.8
    "table_7_1/waic/1": ("61.09", "rounded inputs"),  # 59.8 + 2 * 0.7
    "table_7_1/waic/2": ("61.93", "rounded inputs"),  # 59.2 + 2 * 1.3
    "table_7_1/m2lppd_loo/2": ("62.68", "rounded inputs"),  # 59.2 + 2 * 1.8
}


def iterate_leaves(node, path=()):
    if not isinstance(node, dict | list):
        yield "/".join(path), node
        return
    for step, child in node.items() if isinstance(node, dict) else enumerate(node):
        yield from iterate_leaves(child, (*path, str(step)))


TRANSCRIPT = json.loads((ROOT / "hiermeans/book/printed.json").read_text("utf-8"))
del TRANSCRIPT["source"]
# The package does not fit these models. tests/chapters/test_raw_data.py compares them.
UNAUDITED_TABLES = {name: TRANSCRIPT.pop(name) for name in ("table_11_3", "table_17_1")}
PRINTED = dict(iterate_leaves(TRANSCRIPT))


def approx_to_digits(text):
    return pytest.approx(float(text), abs=0.5 * 10.0 ** -len(text.partition(".")[2]))


@pytest.fixture(scope="module")
def findings():
    return audit.audit()


@pytest.fixture(scope="module")
def appendix():
    """The tables stored in the appendix, as {row: {column: text}}, by the code that shows each."""
    tables = {}
    for cell in nbformat.read(ROOT / "docs/printed_values.ipynb", as_version=4).cells:
        for output in cell.get("outputs", []):
            rows = BeautifulSoup(output.data["text/html"], "html.parser").select("tr")
            header, *body = ([item.text for item in row.select("th, td")] for row in rows)
            tables[cell.source] = {row[0]: dict(zip(header, row, strict=True)) for row in body}
    return tables


def find_table(appendix, code):
    (table,) = (table for source, table in appendix.items() if code in source)
    return table


def test_audit_contains_every_printed_value_once(findings):
    assert findings.index.is_unique
    assert findings["printed"].to_dict() == PRINTED


def test_all_but_the_known_exceptions_agree(findings):
    assert set(findings.index[~findings["verdict"].isin(AGREEMENTS)]) == set(EXCEPTIONS)


def test_the_tolerances_are_the_stated_ones(findings):
    results = findings[findings["ours"].notna()]
    difference = (results["ours"] - results["printed"].astype(float)).abs()
    verdict, key = results["verdict"], results.index.str
    half_unit = np.where(key.startswith("rubin"), 0.5, 0.5 * 10.0 ** -results["decimals"])
    assert (difference <= half_unit)[verdict == "rounding"].all()
    assert (results["chance"] >= 0.025)[verdict == "Monte Carlo"].all()
    assert (key.startswith("table_7_1") & (difference <= 0.2))[verdict == "allowance"].all()


@pytest.mark.parametrize("key", EXCEPTIONS)
def test_an_exception_has_its_exact_value(findings, key):
    exact, verdict = EXCEPTIONS[key]
    assert findings.loc[key, "ours"] == approx_to_digits(exact)
    assert findings.loc[key, "verdict"] == verdict


def test_explanations_match_reference_values(findings):
    assert findings.loc["table_5_3/quantiles/H/4", "chance"] == approx_to_digits("0.014")
    assert findings.loc["table_5_3/quantiles/F/4", "chance"] == approx_to_digits("0.000005")
    assert findings.loc["section_5_5/pr_max_gt_28_4/count", "chance"] == approx_to_digits("0.02")

    rubin = hm.book.printed.rubin_1981
    residuals = (rubin["estimate"] - hm.fit(rubin, tau=0).mu.mean()) / rubin["se"]
    assert (residuals**2).sum() == approx_to_digits("4.56")
    assert hm.fit(rubin, tau=10).theta["A"].mean() == approx_to_digits("14.52")

    trials = hm.effects.log_odds_ratio(hm.datasets.beta_blockers())
    other = hm.fit(trials, tau_prior=hm.priors.flat_on_variance())
    assert other.mu.std() == approx_to_digits("0.0727")
    assert other.theta_new.sf(0) == approx_to_digits("0.107")


def test_audit_detects_incorrect_standard_errors(monkeypatch):
    def compute_incorrect_se(counts):
        return log_odds_ratio(counts).assign(se=np.sqrt((1 / counts).sum(axis=1)))

    log_odds_ratio = hm.effects.log_odds_ratio
    monkeypatch.setattr(hm.effects, "log_odds_ratio", compute_incorrect_se)
    se_verdicts = audit.audit()["verdict"].filter(regex=r"table_5_4/rows/\d+/sd")
    assert (se_verdicts == "unexplained").sum() > 15


@pytest.mark.parametrize(("prob", "value"), [(0.975, 2.3), (0.5, 0.15), (0.025, -2.3)])
def test_quantile_tail_probability_matches_simulation(prob, value):
    runs = np.random.default_rng(1).standard_normal((20_000, 200))
    higher, lower = (
        np.quantile(runs, prob, axis=1, method=method) for method in ("higher", "lower")
    )
    fraction = min(np.mean(higher >= value - 0.05), np.mean(lower <= value + 0.05))
    probability = verdicts.make_quantile_tail(stats.norm.cdf, prob, 200)(value - 0.05, value + 0.05)
    assert probability == pytest.approx(
        fraction, abs=4 * np.sqrt(fraction * (1 - fraction) / len(runs))
    )


@pytest.mark.parametrize(("marginal", "kurtosis"), [(stats.norm(1, 2), 3), (stats.logistic(), 4.2)])
def test_mcse_of_sd_matches_kurtosis_formula(marginal, kurtosis):
    expected = marginal.std() * np.sqrt((kurtosis - 1) / (4 * 5000))
    assert verdicts.compute_sd_mcse(marginal, 5000) == pytest.approx(expected, rel=1e-4)


def test_the_appendix_shows_every_printed_value_beside_ours(findings, appendix):
    for key, value in PRINTED.items():
        entry = findings.loc[key]
        row = find_table(appendix, f'select_table("{entry["table"]}")')[entry["row"]]
        if entry["verdict"] == "setting":
            assert str(value) in row["as printed"].split("; "), key
        elif value is None:
            assert row[entry["column"]] == "", key
        else:
            cell = row[entry["column"]] if entry["column"] else f"{row['BDA3']} {row['ours']}"
            printed_text, computed_text = re.findall(r"-?[\d.]+", cell)
            assert float(printed_text) == value, key
            assert entry["ours"] == approx_to_digits(computed_text), key


@pytest.mark.parametrize("name", UNAUDITED_TABLES)
def test_the_appendix_shows_an_unaudited_table_as_printed(appendix, name):
    table = find_table(appendix, f"printed.{name}")
    for label, expected in UNAUDITED_TABLES[name]["quantiles"].items():
        _, *cells = table[label].values()
        assert [float(cell) for cell in cells] == expected


def test_the_appendix_opens_with_the_differences_that_are_not_explained(appendix):
    expected = [
        (PRINTED[key], verdict)
        for key, (_, verdict) in EXCEPTIONS.items()
        if verdict in ("unusual draws", "unexplained")
    ]
    first = next(iter(appendix.values())).values()
    assert sorted((float(row["BDA3"]), row["verdict"]) for row in first) == sorted(expected)
