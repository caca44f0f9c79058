"""Data, priors and a brute-force posterior for the tests of the binomial likelihood."""

import numpy as np
import pandas as pd
from scipy import signal, special, stats

import hiermeans as hm
from tests import reference_cases as cases

ARMS = ["treated_events", "treated_total", "control_events", "control_total"]
REFERENCE = cases.load_reference("counts")
CATHETERS = hm.datasets.catheters()
PROPER_PRIORS = {"tau_prior": stats.halfnorm(scale=0.5), "mu_prior": stats.norm(0, 2)}


def fit_counts(rows, **options):
    if isinstance(rows, list):
        rows = pd.DataFrame(rows, columns=ARMS if len(rows[0]) == 4 else ["events", "total"])
    return hm.fit(rows, likelihood="binomial", **options)


def compute_log_pmf(row, theta):
    """Return the log likelihood of one study's counts at each theta."""
    if len(row) == 2:
        return stats.binom.logpmf(row[0], row[1], special.expit(theta))
    a, n1, c, n2 = row
    k = np.arange(max(0, a + c - n2), min(a + c, n1) + 1)
    central_logs = stats.hypergeom.logpmf(k, n1 + n2, n1, a + c)
    blocks = []
    for block in np.array_split(theta, 1 + theta.size * k.size // 2**16):  # to bound memory
        logs = central_logs + k * block[:, None]
        blocks.append(logs[:, a - k[0]] - special.logsumexp(logs, axis=1))
    return np.concatenate(blocks)


class GridPosterior:
    """The posterior under PROPER_PRIORS on a uniform grid for mu and theta, convolved by FFT.

    The rows of `mass` are mu, theta_new and each theta. Tau is 0.05 sinh(u).
    """

    def __init__(self, rows, step=0.002):
        self.step = step
        self.x = x = step * np.arange(-8000, 8001)
        # The last row is a new study, whose likelihood is 1.
        self.logs = np.array([compute_log_pmf(row, x) for row in rows] + [0 * x]).clip(-600)
        likelihood = np.exp(self.logs)
        # The integrand is even in u, so the midpoint rule converges exponentially.
        self.u = np.arange(0.05, 5.3, 0.1)
        mu_mass = theta_mass = left_out_evidence = 0
        evidence = []
        for tau in 0.05 * np.sinh(self.u):
            kernel = stats.norm.pdf(x[None], 0, tau) * step
            convolved = signal.fftconvolve(likelihood, kernel, "same", axes=1).clip(1e-100)
            convolved[-1] = 1
            prior = (
                PROPER_PRIORS["mu_prior"].pdf(x)
                * PROPER_PRIORS["tau_prior"].pdf(tau)
                * np.hypot(tau, 0.05)
            )
            others = [np.delete(convolved, j, 0).prod(axis=0) * prior for j in range(len(rows) + 1)]
            mu_mass += others[-1]
            theta_mass += signal.fftconvolve(others, kernel, "same", axes=1) * likelihood
            evidence.append(others[-1].sum())
            left_out_evidence += np.sum(others, axis=1)
        total = sum(evidence)
        self.mass = np.array([mu_mass, *np.roll(theta_mass, 1, axis=0)]) / total
        self.u_mass = np.array(evidence) / total
        self.loo = np.log(total / left_out_evidence[:-1])


def compute_sinc_cdf(x, mass, points):
    """Return the CDF at `points`, by sinc interpolation of the masses on the uniform grid `x`."""
    steps = (points[:, None] - x) / (x[1] - x[0])
    return (0.5 + special.sici(np.pi * steps)[0] / np.pi) @ mass
