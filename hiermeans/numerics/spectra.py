"""Densities that are known through their characteristic functions.

Each variable is standardised to z = (x - centre) / scale, and held on one fixed grid in z.
"""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from hiermeans.numerics.arrays import Array, Indices, iter_blocks
from hiermeans.numerics.grids import SPACING_PER_SD, Resolution
from hiermeans.numerics.polynomials import MARGIN, LocalPolynomials
from hiermeans.numerics.tabulated import DensityBlock

type Spectra = NDArray[np.complex128]

SIZE = 256
RADIUS = 20  # in scales: an exponential tail has then fallen by e^20
STEP = 2 * RADIUS / SIZE
Z = STEP * np.arange(SIZE) - RADIUS
MIN_SCALE = 1e-9  # stands for the sd of a constant, such as x . beta at a row of zeros
FREQUENCIES = math.pi / RADIUS * np.arange(SIZE // 2 + 1)
BIN_COUNT = 4 * SIZE  # with fewer, the points of a grid alias into the low frequencies
NEGLIGIBLE_DENSITY = 1e-7
NORMAL_BANDWIDTH = 4.5  # the frequency at which a standard normal's spectrum is 4e-5
_ORIGIN_PHASE = (-1.0) ** np.arange(FREQUENCIES.size)  # since z = 0 is the middle of the grid


def transform_points(z: Array, masses: Array) -> Spectra:
    """Return the sum of mass * exp(-i frequency z) over the last axis, at each of `FREQUENCIES`."""
    bin_width = 2 * RADIUS / BIN_COUNT
    position = ((z + RADIUS) / bin_width).clip(0, BIN_COUNT - 1.001)
    cell = position.astype(np.intp)
    upper_masses = (position - cell) * masses
    row_count = math.prod(z.shape[:-1])
    cell = (cell.reshape(row_count, -1) + BIN_COUNT * np.arange(row_count)[:, None]).ravel()
    # Each mass is shared between two bins, which multiplies the spectrum by a squared sinc.
    bins = np.bincount(cell, (masses - upper_masses).ravel(), row_count * BIN_COUNT)
    bins += np.bincount(cell + 1, upper_masses.ravel(), row_count * BIN_COUNT)
    spectra = np.fft.rfft(bins.reshape(*z.shape[:-1], BIN_COUNT))[..., : FREQUENCIES.size]
    return spectra * (_ORIGIN_PHASE / np.sinc(FREQUENCIES * bin_width / (2 * math.pi)) ** 2)


def estimate_quantile_shift(change: Spectra) -> float:
    """Return about how many scales a change in some spectra moves their quantiles."""
    integral = np.divide(change, 1j * FREQUENCIES, out=np.zeros_like(change), where=FREQUENCIES > 0)
    cdf_change = np.fft.irfft(integral * _ORIGIN_PHASE) / STEP
    density = np.maximum(np.exp(-Z * Z / 2) / math.sqrt(2 * math.pi), 0.04)
    return float(np.abs((cdf_change - cdf_change[..., :1]) / density).max())


class SpectralDensities:
    """Some quantities at some nodes. See `hiermeans.numerics.tabulated.DensitySource`.

    Parameters
    ----------
    nodes : numpy.ndarray
        The indices of the nodes.
    centre, scale : numpy.ndarray
        The standardisation, of shape (node, quantity).
    spectra : numpy.ndarray
        The mean of exp(-i frequency z), of shape (node, quantity, frequency).
    """

    def __init__(self, nodes: Indices, centre: Array, scale: Array, spectra: Spectra):
        self.nodes, self.centre, self.scale = nodes, centre, scale
        values = np.fft.irfft(spectra * _ORIGIN_PHASE) / STEP
        has_content = np.abs(spectra).max(axis=(0, 1)) > math.exp(-(NORMAL_BANDWIDTH**2) / 2)
        self.bandwidth = max(FREQUENCIES[has_content][-1], NORMAL_BANDWIDTH)
        has_mass = np.abs(values).max(axis=(0, 1)) > NEGLIGIBLE_DENSITY
        first, last = has_mass.nonzero()[0][[0, -1]].clip(MARGIN, SIZE - 1 - MARGIN)
        self.support = Z[[first, last]]
        self._values = values[..., first - MARGIN : last + MARGIN + 1]

    @cached_property
    def _polynomials(self) -> LocalPolynomials:
        return LocalPolynomials(self._values.reshape(self.centre.size, -1))

    def evaluate_pairs(self, pairs: Indices, x: Array) -> Array:
        """Return the densities at x of the pairs of a node and a quantity, by flat index."""
        scale = self.scale.take(pairs)
        z = (x - self.centre.take(pairs)) / scale
        values = self._polynomials.evaluate_rows(pairs, (z - self.support[0]) / STEP + MARGIN)
        return np.where((z > self.support[0]) & (z < self.support[1]), values / scale, 0)

    def resolve_bulk(self, extra_sd: Array | float) -> Resolution:
        """Resolve the densities, each convolved with a normal of sd ``extra_sd``."""
        locations = self.centre[..., None] + self.scale[..., None] * np.linspace(-3, 3, 5)
        sd = np.hypot(self.scale * NORMAL_BANDWIDTH / self.bandwidth, extra_sd)
        return Resolution(locations, SPACING_PER_SD * sd[..., None])

    def plan_grid(self) -> tuple[float, float, list[Resolution]]:
        """Return the range that holds the densities' mass, and their resolution."""
        limits = self.centre[..., None] + self.scale[..., None] * self.support
        return limits.min(), limits.max(), [self.resolve_bulk(0)]

    def iter_densities(self, x: Array) -> Iterator[DensityBlock]:
        """Interpolate the densities."""
        pairs = np.arange(self.centre.size).reshape(self.centre.shape)
        for block in iter_blocks(len(pairs), x.size * pairs.shape[1]):
            yield (
                self.nodes[block],
                slice(None),
                self.evaluate_pairs(pairs[block, None], x[:, None]),
            )
