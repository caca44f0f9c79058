"""Counts in which most groups have no events, where the normal approximation is a poor guide."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

import hiermeans as hm

TOTAL = 30


def integrate_posterior(frequencies, max_mu):
    """Integrate the likelihood over tau, and over mu up to `max_mu`, by fixed Gauss rules."""
    x, weights = special.roots_sh_legendre(120)
    mu, tau = -12 + (max_mu + 12) * x, 7 * x
    z = np.linspace(-9, 9, 181)
    odds = np.exp(mu[:, None, None] + tau[:, None] * z)
    no_event_probability = np.exp(-TOTAL * np.log1p(odds))
    kernel = special.softmax(-z * z / 2)
    log_likelihood = sum(
        frequency
        * np.log(special.comb(TOTAL, events) * odds**events * no_event_probability @ kernel)
        for events, frequency in enumerate(frequencies)
    )
    return (max_mu + 12) * weights @ np.exp(log_likelihood) @ weights


@pytest.mark.parametrize("frequencies", [(140, 40, 14, 4, 2), (190, 70, 25, 10, 3, 2)])
def test_mu_keeps_its_tolerance_when_it_moves_with_tau(frequencies):
    events = np.arange(len(frequencies)).repeat(frequencies)
    post = hm.fit(pd.DataFrame({"events": events, "total": TOTAL}), likelihood="binomial")
    quantile = post.mu.ppf(0.025)
    actual = integrate_posterior(frequencies, quantile) / integrate_posterior(frequencies, -3)
    # At this quantile, 1e-6 of the interquartile range holds a probability of about 6e-8.
    assert actual == pytest.approx(0.025, abs=6e-8)
