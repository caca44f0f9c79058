"""Adaptive quadrature of a density in one variable: locate its modes, then refine panels."""

import math
from collections.abc import Callable

import numpy as np
from numpy.polynomial import legendre

from hiermeans.numerics.arrays import Array, Indices, Mask
from hiermeans.numerics.errors import make_convergence_error

ORDER = 32  # nodes in a panel: two or three such panels follow a normal density to eight digits
NEGLIGIBLE_LOG = 28.0  # a log density this far below its maximum is left out: about 1e-12
MIN_STEPS_PER_MODE = 10  # of a scan, before the extent of a mode is reliable
MAX_ITERATIONS = 60  # after this many halvings, any step is below the rounding of a number
MAX_PANELS = 2000  # a discontinuity in a prior costs 30
LOWER_OFFSETS = (2, 6, 14)  # in u, from a mode to the initial edges below it

# The Gauss-Lobatto rule has nodes on a panel's ends, so no discontinuity can lie between panels.
_highest = legendre.Legendre.basis(ORDER - 1)
NODES = np.concatenate([[-1.0], _highest.deriv().roots().real, [1.0]])
WEIGHTS = 2 / (ORDER * (ORDER - 1) * _highest(NODES) ** 2)
# The linear map from a panel's values to its Legendre series.
TO_SERIES = np.linalg.inv(legendre.legvander(NODES, ORDER - 1))

NOT_SMOOTH = (
    f"the posterior needs over {MAX_PANELS:,} panels. Check that the prior is a smooth function, "
    "and give one with bounds or a spike as a SciPy distribution."
)
TOO_NARROW = "the posterior of tau is narrower than rounding. Fix tau with tau= instead."


def estimate_series_error(values: Array) -> Array:
    """Estimate each panel's interpolation error by its last two Legendre coefficients."""
    return np.abs(values @ TO_SERIES[-2:].T).sum(axis=-1)


def locate_modes(u: Array, evaluate: Callable[[Array], Array]) -> tuple[Array, Array, Mask]:
    """Refine a scan around every mode that holds mass.

    Parameters
    ----------
    u : numpy.ndarray
        The initial scan.
    evaluate : callable
        Maps points to log densities, with a row for each function whose mass matters.

    Returns
    -------
    u, log_density, has_mass
        The refined scan, the log densities there, and a flag for each step between two points.
    """
    log_density = evaluate(u)
    for _ in range(MAX_ITERATIONS):
        new_u, has_mass = refine_scan(u, log_density)
        if not new_u.size:
            return u, log_density, has_mass
        u, order = np.unique(np.concatenate([u, new_u]), return_index=True)
        log_density = np.concatenate([log_density, evaluate(new_u)], axis=1)[:, order]
    raise make_convergence_error(TOO_NARROW)


def refine_scan(u: Array, log_density: Array) -> tuple[Array, Mask]:
    """Return the points that a scan still lacks, and flag its steps that hold mass."""
    level = (log_density - log_density.max(axis=1, keepdims=True)).max(axis=0)
    level = np.maximum(level, -1e300)  # zero density, but with differences that are not NaN
    # Beside a local maximum of the scan, the true peak may be higher by as much as its drop.
    rise = level[1:] - level[:-1]
    is_peak = (rise[:-1] > 0) & (rise[1:] <= 0)
    level[1:-1] += is_peak * np.maximum(rise[:-1], -rise[1:])
    is_relevant = level > -NEGLIGIBLE_LOG
    has_mass = is_relevant[1:] | is_relevant[:-1]
    coarse_runs = [
        np.arange(start, stop)
        for start, stop in _find_runs(has_mass)
        if stop - start < MIN_STEPS_PER_MODE
    ]
    if not coarse_runs:
        return u[:0], has_mass
    if u.size > MAX_PANELS:
        raise make_convergence_error(NOT_SMOOTH)
    step = np.concatenate(coarse_runs)[:, None]
    return (u[step] + (u[step + 1] - u[step]) * [0.25, 0.5, 0.75]).ravel(), has_mass


def _find_runs(flags: Mask) -> list[list[int]]:
    """Return the start and stop index of each run of true values."""
    padded = np.concatenate([[False], flags, [False]])
    return (padded[1:] != padded[:-1]).nonzero()[0].reshape(-1, 2).tolist()


def choose_initial_panels(
    u: Array, log_density: Array, has_mass: Mask, tolerance: float
) -> tuple[Array, Array]:
    """Return the lower and upper ends of a few panels for each mode.

    The edges anticipate where `refine_panels` would halve. They affect the time, not the result.
    """
    stretch = (8 / math.log10(tolerance)) ** 2  # of a panel, relative to one with eight digits
    lower, upper = [], []
    for start, stop in _find_runs(has_mass):
        run = slice(start, stop + 1)
        edges = _choose_edges(u[run], log_density[run].max() - log_density[run], stretch)
        lower += edges[:-1]
        upper += edges[1:]
    return np.array(lower), np.array(upper)


def _choose_edges(u: Array, log_drop: Array, stretch: float) -> list[float]:
    """Return the edges around one mode, given the fall of the log density from its maximum."""
    mode = u[log_drop.argmin()]
    is_interior = log_drop[0] > 3
    centre = mode if is_interior else u[log_drop < 3][-1]
    edges = {u[0], centre, u[-1]}
    # Towards tau = 0 the density is soon exponential in u, so the panels can widen quickly.
    offsets = (stretch * offset for offset in LOWER_OFFSETS)
    edges |= {centre - offset for offset in offsets if centre - 1.3 * offset > u[0]}
    tail_start = u.take((log_drop < 12).nonzero()[0][-1] + 1, mode="clip")
    if u[-1] - tail_start > 0.7 * (tail_start - mode):  # a normal has 0.53
        edges.add(tail_start)
    elif is_interior and log_drop[-1] > 34 * stretch:  # too steep a fall for one panel
        edges.add((centre + u[-1]) / 2)
    return sorted(edges)


def compute_nodes(lower: Array, upper: Array) -> Array:
    """Return the nodes of some panels, of shape (panel, node)."""
    return lower[:, None] + (upper - lower)[:, None] * ((NODES + 1) / 2)


def refine_panels(
    lower: Array,
    upper: Array,
    evaluate: Callable[[Array], Array],
    find_unresolved: Callable[[Array], Mask],
) -> Array:
    """Halve panels until none is unresolved.

    Parameters
    ----------
    lower, upper : numpy.ndarray
        The ends of the initial panels.
    evaluate : callable
        Maps points to rows of values, of which the first must be the points themselves.
    find_unresolved : callable
        Maps the values so far to the panels that need halving.

    Returns
    -------
    numpy.ndarray
        The values, of shape (row, panel, node), with the panels in order.
    """
    resolved: list[Array] = []
    for _ in range(MAX_ITERATIONS):
        u = compute_nodes(lower, upper)
        values = np.concatenate([*resolved, evaluate(u.ravel()).reshape(-1, *u.shape)], axis=1)
        values = values[:, values[0, :, 0].argsort()]
        unresolved = find_unresolved(values)
        if not unresolved.any():
            return values
        if unresolved.size > MAX_PANELS:
            break
        resolved = [values[:, ~unresolved]]
        lower, upper = values[0, unresolved, 0], values[0, unresolved, -1]
        middle = (lower + upper) / 2
        lower, upper = np.concatenate([lower, middle]), np.concatenate([middle, upper])
    raise make_convergence_error(NOT_SMOOTH)


def build_gauss_rule(x: Array, weights: Array, size: int | Indices) -> tuple[Array, Array]:
    """Return ``size`` nodes and weights that average polynomials in x as a longer rule does.

    The method is that of Golub and Welsch (1969). Each row of ``weights`` gives a rule, and may
    have its own size. The shorter rules are padded with weights of zero.
    """
    angle = np.arccos(2 * (x - x.min()) / max(np.ptp(x), 1e-300) - 1)
    # Make the Chebyshev polynomials orthonormal under the weights. In that basis, multiplying by
    # x is a matrix whose eigenvalues are the nodes.
    degrees = np.arange(np.max(size))
    chebyshev = np.cos(angle[:, None] * degrees)
    basis = np.linalg.qr(np.sqrt(weights)[..., None] * chebyshev)[0]
    basis *= degrees < np.asarray(size)[..., None, None]
    nodes, vectors = np.linalg.eigh((basis.mT * x) @ basis)
    return nodes, vectors[..., 0, :] ** 2
