"""What BDA3 prints, labelled like the package's own results so that the two line up.

The figures are from Gelman, Carlin, Stern, Dunson, Vehtari and Rubin (2013), *Bayesian Data
Analysis*, third edition. They were read from transcriptions, not from page images, and the
p-values of Figure 6.12 come from one second-hand summary. Nothing is computed from them: the
chapters only show them beside their own results.

Attributes
----------
table_5_2 : pandas.DataFrame
    The eight schools' ``estimate`` and ``se``, rounded.
rubin_1981 : pandas.DataFrame
    The same columns, as Rubin (1981) gives them.
table_5_3 : pandas.DataFrame
    Posterior quantiles by school, in columns "2.5%" to "97.5%".
table_5_4 : pandas.DataFrame
    The beta-blocker trials' ``estimate``, ``se`` and posterior quantiles.
table_5_5 : pandas.DataFrame
    Quantiles of ``mu``, ``tau`` and ``theta_new`` for the beta-blockers.
table_7_1 : pandas.DataFrame
    The rows and columns of `hiermeans.compare`, with NaN where the print is blank.
CRITERION_NAMES : dict
    A readable name for each of those rows.
table_11_3 : pandas.DataFrame
    Posterior quantiles for the coagulation data, with the within-group sd ``sigma`` unknown.
table_17_1 : pandas.DataFrame
    Posterior quantiles by school, under a t population with 4 degrees of freedom.
figure_6_12 : pandas.Series
    The p-values of "max", "min", "mean" and "sd".
draws : dict
    The number of simulation draws behind each table of quantiles and "figure_6_12", by name.
section_5_5 : dict
    Numbers from the text on the eight schools.
section_5_6 : dict
    Numbers from the text on the beta-blockers, such as ``section_5_6["sd_mu_marginal"]``.
section_5_7 : dict
    Numbers from the text on priors for tau.
section_6_5 : dict
    Numbers from the text on checking the eight schools.
"""

import json
from importlib.resources import files

import pandas as pd

TRANSCRIPT = json.loads((files("hiermeans.book") / "printed.json").read_text(encoding="utf-8"))
_QUANTILES = [f"{100 * prob:g}%" for prob in TRANSCRIPT["probs"]]
_SCHOOLS = pd.Index(list(TRANSCRIPT["table_5_3"]["quantiles"]), name="school")
# Table 7.1 prints -2 lppd twice, under WAIC and under leave-one-out; one row serves for both.
_CRITERIA = {
    "-2lpd_mle": "aic_m2lpd",
    "k": "k",
    "aic": "aic",
    "-2lpd": "dic_m2lpd",
    "p_dic": "p_dic",
    "dic": "dic",
    "-2lppd": "waic_m2lppd",
    "p_waic1": "p_waic1",
    "p_waic2": "p_waic2",
    "waic": "waic",
    "p_loo": "p_loo",
    "loo": "m2lppd_loo",
}
CRITERION_NAMES = {
    "-2lpd_mle": "deviance at the MLE",
    "k": "AIC penalty, k",
    "aic": "AIC",
    "-2lpd": "deviance at the mean",
    "p_dic": "DIC penalty",
    "dic": "DIC",
    "-2lppd": "−2 lppd",
    "p_waic1": "WAIC penalty 1",
    "p_waic2": "WAIC penalty 2",
    "waic": "WAIC",
    "p_loo": "LOO penalty",
    "loo": "LOO",
}

table_5_2, rubin_1981 = (
    pd.DataFrame({"estimate": data["y"], "se": data["sigma"]}, _SCHOOLS, dtype=float)
    for data in (TRANSCRIPT["table_5_2"], TRANSCRIPT["rubin_1981"])
)
table_5_3 = pd.DataFrame(list(TRANSCRIPT["table_5_3"]["quantiles"].values()), _SCHOOLS, _QUANTILES)
table_5_4 = pd.DataFrame(
    [
        [row["study"], row["log_odds"], row["sd"], *row["quantiles"]]
        for row in TRANSCRIPT["table_5_4"]["rows"]
    ],
    columns=["study", "estimate", "se", *_QUANTILES],
).set_index("study")
table_5_5 = pd.DataFrame(TRANSCRIPT["table_5_5"], _QUANTILES).T.rename({"predicted": "theta_new"})
table_7_1 = pd.DataFrame(
    [TRANSCRIPT["table_7_1"][key] for key in _CRITERIA.values()],
    index=list(_CRITERIA),
    columns=[model.replace("_", " ") for model in TRANSCRIPT["table_7_1"]["columns"]],
    dtype=float,
)
table_11_3 = pd.DataFrame(TRANSCRIPT["table_11_3"]["quantiles"], _QUANTILES).T
table_17_1 = pd.DataFrame(
    list(TRANSCRIPT["table_17_1"]["quantiles"].values()), _SCHOOLS, _QUANTILES
)
figure_6_12 = pd.Series(TRANSCRIPT["figure_6_12"]["p"], name="p-value")

draws = {
    name: TRANSCRIPT[name]["draws"]
    for name in ("table_5_3", "table_5_4", "table_11_3", "table_17_1", "figure_6_12")
}
draws["table_5_5"] = draws["table_5_4"]  # Both summarise one simulation.

section_5_5 = TRANSCRIPT["section_5_5"]
section_5_6 = TRANSCRIPT["section_5_6"]
section_5_7 = TRANSCRIPT["section_5_7"]
section_6_5 = TRANSCRIPT["section_6_5"]
