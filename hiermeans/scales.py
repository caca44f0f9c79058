"""The scales on which effects are reported, and the rounding that figures and text share."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, logit

MAX_FIXED_DECIMALS = 8
MAX_FIXED_MAGNITUDE = 1e9


def format_interval(
    interval: ArrayLike,
    *,
    positive: bool = False,
    boundaries: tuple[float | None, ...] = (0,),
    width: float | None = None,
) -> list[str]:
    """Format an interval's limits, and any values between them, at a precision set by its width.

    Parameters
    ----------
    interval : array_like
        Increasing values.
    positive : bool
        Also keep each value's leading digits, as tau or a ratio needs.
    boundaries : tuple of float
        Values to which a limit is never rounded, since that would hide which side it lies on.
    width : float, optional
        A width to use instead, so that a column of intervals shares its decimals.
    """
    values = np.asarray(interval, dtype=float).tolist()
    interval_width = values[-1] - values[0]
    # An interval far narrower than the shared width must not round to a point.
    if width is None or 0 < interval_width < width / 10:
        width = interval_width
    texts = []
    for value in values:
        decimals = _count_decimals(min(width or value, value) if positive else width or abs(value))
        is_limit = value in (values[0], values[-1])
        while is_limit and value not in boundaries and round(value, decimals) in boundaries:
            decimals += 1
        if decimals <= MAX_FIXED_DECIMALS and abs(value) < MAX_FIXED_MAGNITUDE:
            text = f"{value:z.{decimals}f}"
        else:
            is_narrow = 0 < interval_width < abs(value)
            extra_digits = int(math.log10(abs(value) / interval_width)) if is_narrow else 0
            text = f"{value:z.{3 + extra_digits}g}"
        texts.append("0" if positive and value == 0 else text.replace("inf", "∞"))
    return texts


def _count_decimals(magnitude: float) -> int:
    """Return the decimals that give `magnitude` three significant digits, or two below 1."""
    if not 0 < magnitude < math.inf:
        return 2
    return max(0, (1 if magnitude < 1 else 2) - math.floor(math.log10(magnitude)))


@dataclass(frozen=True)
class Scale:
    """A scale on which effects are reported, and its transforms from and to the model's scale."""

    name: str
    model_scale_name: str  # Such as "the log ratio"; empty if the transforms are the identity.
    to_reported: Callable[[Any], Any]
    to_model: Callable[[Any], Any]
    null_value: float | None  # No effect, on the reported scale.
    bounds: tuple[float, float]

    def format_interval(self, interval: ArrayLike, width: float | None = None) -> list[str]:
        """Format an interval that is on the reported scale."""
        boundaries = (self.null_value, *self.bounds)
        positive = self.bounds[0] == 0
        return format_interval(interval, positive=positive, boundaries=boundaries, width=width)


@np.errstate(over="ignore")  # The far end of a heavy tail overflows to inf, which is correct.
def _exponentiate(values: Any) -> Any:
    return np.exp(values)


def _return_values(values: Any) -> Any:
    return values


SCALES = {
    scale.name: scale
    for scale in (
        Scale("linear", "", _return_values, _return_values, 0, (-math.inf, math.inf)),
        Scale("ratio", "the log ratio", _exponentiate, np.log, 1, (0, math.inf)),
        Scale("correlation", "Fisher's z", np.tanh, np.arctanh, 0, (-1, 1)),
        Scale("proportion", "the log odds", expit, logit, None, (0, 1)),
    )
}
SCALES["rate"] = replace(SCALES["ratio"], model_scale_name="the log rate", null_value=None)
# The default scale of each measure that a likelihood of counts models, and of estimates.
MEASURE_SCALES: dict[str | None, Scale] = {
    None: SCALES["linear"],
    "proportion": SCALES["proportion"],
    "rate": SCALES["rate"],
    **{
        measure: replace(SCALES["ratio"], model_scale_name=f"the log {measure}")
        for measure in ("odds ratio", "risk ratio", "rate ratio")
    },
}
