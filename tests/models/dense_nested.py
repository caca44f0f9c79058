"""The three-level posterior from dense matrices on a fixed grid, with none of the package's code.

The parameters are beta and the clusters' means. Given omega, the rows enter through the inverse of
their whole covariance matrix. The priors for tau and omega must be even functions, so that the
midpoint rule in asinh converges exponentially.
"""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import linalg, special, stats


@dataclass
class DenseModel:
    data: pd.DataFrame  # estimate, se and cluster, and any moderators
    correlation: float = 0.0
    moderators: tuple = ()
    tau_prior: object = None
    omega_prior: object = None
    beta_priors: dict = field(default_factory=dict)  # the mean and sd, by index
    scale: float = 0.03
    step: float = 0.1
    max_u: float = 12.0

    def __post_init__(self):
        self.y, se = self.data["estimate"].to_numpy(), self.data["se"].to_numpy()
        codes = pd.factorize(self.data["cluster"])[0]
        self.z = np.eye(codes.max() + 1)[codes]
        self.x = np.column_stack([np.ones(len(se)), *(self.data[k] for k in self.moderators)])
        self.mean_x = self.z.T @ self.x / self.z.sum(axis=0)[:, None]
        correlations = self.correlation * self.z @ self.z.T
        np.fill_diagonal(correlations, 1)
        self.sampling = correlations * np.outer(se, se)
        u = np.arange(self.step / 2, self.max_u, self.step)
        self.grid = self.scale * np.sinh(u)
        self.spans = self.scale * np.cosh(u) * self.step

    def condition_on(self, taus, omega, with_quantities=True):
        """Return log p(y, tau, omega); and the means and sds of beta, the clusters and the rows."""
        prior_taus = taus
        taus = np.maximum(taus, 1e-5 * omega)  # changes nothing, but keeps the inverse accurate
        count, cluster_count = self.x.shape[1], self.z.shape[1]
        covariance = self.sampling + omega**2 * np.eye(len(self.y))
        inverse = linalg.inv(covariance)
        design = np.hstack([self.x - self.z @ self.mean_x, self.z])
        to_u = np.hstack([-self.mean_x, np.eye(cluster_count)])
        precision = design.T @ inverse @ design + to_u.T @ to_u / taus[:, None, None] ** 2
        target = design.T @ inverse @ self.y
        for k, (mean, sd) in self.beta_priors.items():
            precision[:, k, k] += sd**-2
            target[k] += mean / sd**2
        posterior = np.linalg.inv(precision)
        mean = posterior @ target
        residual = self.y - mean @ design.T
        log_joint = -0.5 * np.vecdot(residual @ inverse, residual)
        log_joint += stats.norm.logpdf(mean @ to_u.T, 0, taus[:, None]).sum(axis=1)
        log_joint += sum(stats.norm.logpdf(mean[:, k], *x) for k, x in self.beta_priors.items())
        log_joint -= 0.5 * np.linalg.slogdet(2 * np.pi * covariance)[1]
        log_joint -= 0.5 * np.linalg.slogdet(precision / (2 * np.pi))[1]
        for prior, values in (self.tau_prior, prior_taus), (self.omega_prior, omega):
            log_joint += prior.logpdf(values) if prior else 0
        if not with_quantities:
            return log_joint
        gain = self.sampling @ inverse
        loadings = np.vstack([np.eye(count + cluster_count), gain @ design])
        variances = np.vecdot(loadings @ posterior, loadings)
        variances[:, count + cluster_count :] += omega**2 * gain.diagonal()
        return log_joint, np.hstack([mean, self.y - residual @ gain.T]), np.sqrt(variances)

    def compute_mass(self, taus=None, omegas=None):
        """Integrate over the grid, or over other pairs of nodes and spans for either component."""
        tau, tau_spans = taus or (self.grid, self.spans)
        omega, omega_spans = omegas or (self.grid, self.spans)
        logs = np.array([self.condition_on(tau, value, with_quantities=False) for value in omega])
        return special.logsumexp(logs, b=np.outer(omega_spans, tau_spans))

    def build_mixtures(self):
        """Return the weights, tau, omega, and the means and sds by node and quantity."""
        parts = zip(*(self.condition_on(self.grid, omega) for omega in self.grid), strict=True)
        logs, means, sds = map(np.concatenate, parts)
        weights = special.softmax(logs + np.log(np.outer(self.spans, self.spans)).ravel())
        tau, omega = (each.ravel() for each in np.meshgrid(self.grid, self.grid))
        is_kept = weights * (self.scale + tau + omega) ** 2 > 1e-18
        return [each[is_kept] for each in (weights, tau, omega, means, sds)]

    def compute_component_cdf(self, name, values):
        """Return Pr(tau or omega is below each of some increasing values)."""
        edges = np.append(0, values)
        points, weights = special.roots_sh_legendre(20)
        logs = []
        for low, width in zip(edges, np.diff(edges), strict=False):
            # Geometric steps suit a heavy tail, and even ones the approach to zero.
            nodes = low * (1 + width / low) ** points if low else width * points
            rule = nodes, weights * (nodes * np.log1p(width / low) if low else width)
            logs.append(self.compute_mass(**{f"{name}s": rule}))
        return np.cumsum(np.exp(logs - self.compute_mass()))


def simulate_table(sizes, tau, omega, correlation=0.0, seed=0):
    """Draw rows in shuffled order, with `dose` varying within clusters and `site` between them."""
    rng = np.random.default_rng(seed)
    cluster = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    se = rng.uniform(0.3, 1.5, cluster.size)
    u, shared = rng.normal(size=(2, len(sizes)))[:, cluster]
    e, own, dose = rng.normal(size=(3, cluster.size))
    error = se * (np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * own)
    columns = {"estimate": tau * u + omega * e + error, "se": se, "cluster": cluster}
    return pd.DataFrame(columns | {"dose": dose, "site": cluster % 3})
