"""Direct labels for lines, in place of a legend."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.text import Annotation
from matplotlib.transforms import Affine2D
from scipy.optimize import isotonic_regression

from hiermeans.plots.style import INK
from hiermeans.plots.text import LABEL_SIZE, LINE_SPACING, make_text_style, wrap_label

MEAN_CHAR_WIDTH = 0.58 * LABEL_SIZE  # In points.
LABEL_OFFSETS = ((4, 3), (-4, 3), (36, 16), (-36, 16))  # From a curve to its label, in points.
type Marks = float | Mapping[str, float] | None


def mark_line(ax: Axes, value: float, label: str, *, horizontal: bool = False) -> Annotation:
    """Draw a dashed line across the Axes at a value, such as a threshold, and label it.

    Call it after setting the limits of the axes. The line is vertical unless `horizontal`.

    Examples
    --------
    >>> import hiermeans as hm
    >>> ax = hm.plots.histogram([1, 2, 2, 3])
    >>> text = hm.plots.mark_line(ax, 2.5, "pass mark")
    """
    (ax.axhline if horizontal else ax.axvline)(value, color=INK, linewidth=1, linestyle="--")
    style = make_text_style([label], textcoords="offset points", color=INK, gid="mark")
    style["bbox"] = {"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 1}
    if horizontal:
        return ax.annotate(label, (1, value), (0, 4), ax.get_yaxis_transform(), ha="right", **style)
    ax.get_xlim()  # Applies any pending autoscaling.
    is_right_half = ax.get_xaxis_transform().transform((value, 0))[0] > ax.bbox.intervalx.mean()
    mark_count = sum(text.get_gid() == "mark" for text in ax.texts)
    offset = (-4 if is_right_half else 4, -LABEL_SIZE * (1 + 1.4 * mark_count))
    style["ha"] = "right" if is_right_half else "left"
    return ax.annotate(label, (value, 1), offset, ax.get_xaxis_transform(), **style)


def parse_marks(mark: Marks, bounds: tuple[float, float]) -> dict[str, float]:
    """Return a figure's ``mark=`` as values by label. A bare number is its own label."""
    if not isinstance(mark, Mapping):
        mark = {} if mark is None else {f"{mark:g}".replace("-", "−"): mark}
    if not all(bounds[0] < value < bounds[1] for value in mark.values()):
        raise ValueError(f"mark is on the reported scale, so it lies in {bounds}; got {mark}.")
    return {wrap_label(label, 28, 1): value for label, value in mark.items()}


def label_lines(
    ax: Axes,
    labels: Iterable[object] | None = None,
    *,
    lines: Sequence[Line2D] | None = None,
    side: str = "right",
) -> list[Annotation]:
    """Label lines at their ends, in their colours, moving labels apart so that none overlap.

    Parameters
    ----------
    labels : iterable, optional
        One for each line. By default, the lines that were given a ``label=`` get that.
    lines : sequence of Line2D, optional
        The lines to label, by default all in `ax`.
    side : {"right", "left"}
        Label each line's last point within the x limits, or its first.

    Examples
    --------
    >>> import hiermeans as hm
    >>> figure, ax = hm.plots.subplots()
    >>> lines = ax.plot([0, 1], [[0, 0], [1, 2]])
    >>> texts = hm.plots.label_lines(ax, ["slow", "fast"])
    """
    if side not in ("right", "left"):
        raise ValueError(f'side must be "right" or "left"; got {side!r}.')
    pairs = _pair_labels(ax, labels, lines)
    is_left = side == "left"
    end_index = 0 if is_left else -1
    end_points = [_get_visible_points(ax, line)[end_index] for line, _ in pairs]
    anchors = np.array(end_points)
    font_size = min(LABEL_SIZE, _get_size_in_points(ax)[1] / (LINE_SPACING * max(len(pairs), 1)))
    style = make_text_style((str(label) for _, label in pairs), font_size)
    return [
        ax.annotate(
            wrap_label(label, 28, 1),
            tuple(anchors[index]),
            annotation_clip=False,
            xytext=(0, 0),
            # Called at each draw, so the labels stay apart after a resize or new limits.
            textcoords=partial(_position_label, ax, anchors, index, font_size, is_left),
            ha="right" if is_left else "left",
            va="center",
            color=line.get_color(),
            **style,
            arrowprops=_make_leader_style(line, (is_left, 0.5)),
        )
        for index, (line, label) in enumerate(pairs)
    ]


def label_curves(
    ax: Axes, labels: Iterable[object] | None = None, *, lines: Sequence[Line2D] | None = None
) -> list[Annotation]:
    """Label curves whose ends coincide, such as densities, where each stands clear of the rest.

    Call it after setting the limits of the axes. The arguments are those of `label_lines`, and
    each curve's x must increase.

    Examples
    --------
    >>> import hiermeans as hm
    >>> figure, ax = hm.plots.subplots()
    >>> lines = ax.plot([0, 1, 2], [[0, 0], [1, 2], [0, 0]])
    >>> texts = hm.plots.label_curves(ax, ["low", "high"])
    """
    pairs = _pair_labels(ax, labels, lines)
    ax.get_ylim()  # Applies any pending autoscaling.
    width, height = _get_size_in_points(ax)
    to_points = ax.transData + ax.transAxes.inverted() + Affine2D().scale(width, height)
    x = np.linspace(0, width, 150)
    visible = [to_points.transform(_get_visible_points(ax, line)).T for line, _ in pairs]
    curves = np.array([np.interp(x, *points) for points in visible]).clip(-height, 2 * height)
    obstacles = list(curves)
    annotations = []
    for index, (line, label) in enumerate(pairs):
        # Wrap between words, so that the label fits beside a peak in the middle of the panel.
        line_length = max([int(0.42 * width / MEAN_CHAR_WIDTH), 1, *map(len, str(label).split())])
        text = wrap_label(label, min(line_length, 36), 3)
        box_width = MEAN_CHAR_WIDTH * max(map(len, text.split("\n")))
        box_height = LINE_SPACING * LABEL_SIZE * (text.count("\n") + 1)
        # The candidates are a box at each offset from each point of the curve.
        left = np.concatenate([x + dx - (box_width if dx < 0 else 0) for dx, _ in LABEL_OFFSETS])
        bottom = np.concatenate([curves[index] + dy for _, dy in LABEL_OFFSETS])
        top = bottom + box_height
        is_spanned = (x[:, None] > left - 3) & (x[:, None] < left + box_width + 3)
        obstacle_y = np.array(obstacles)[:, :, None]
        # An obstacle intersects a box unless it stays below or above it over the box's width.
        intersects = (is_spanned & (obstacle_y > bottom)).any(axis=1)
        intersects &= (is_spanned & (obstacle_y < top + 2)).any(axis=1)
        is_outside = (left < 0) | (left + box_width > width) | (bottom < 0) | (top > height)
        costs = [_compute_anchor_costs(x, curves, index, each, height) for each in LABEL_OFFSETS]
        best = int(np.argmin(9 * is_outside + intersects.sum(axis=0) + np.concatenate(costs)))
        is_covered = is_spanned[:, best]
        for edge in bottom[best], top[best]:
            obstacle = np.where(is_covered, edge, np.nan)
            obstacles.append(obstacle)
        offset_index, point = divmod(best, len(x))
        dx, dy = LABEL_OFFSETS[offset_index]
        annotations.append(
            ax.annotate(
                text,
                tuple(to_points.inverted().transform((x[point], curves[index, point]))),
                xytext=(dx, dy),
                textcoords="offset points",
                ha="right" if dx < 0 else "left",
                va="bottom",
                color=line.get_color(),
                **make_text_style([text]),
                arrowprops=_make_leader_style(line, (dx < 0, 0.3)) if abs(dx) > 10 else None,
            )
        )
    return annotations


def _compute_anchor_costs(
    x: np.ndarray, curves: np.ndarray, index: int, offset: tuple[int, int], height: float
) -> np.ndarray:
    """Return the cost of labelling ``curves[index]`` at `offset` from each of its points.

    It rises with the curves between the point and the label and with the offset, and falls with
    the distance to the nearest curve. The tails cost more, since curves coincide there.
    """
    y = curves[index]
    others = np.delete(curves, index, axis=0)
    at_label = np.reshape([np.interp(x + offset[0], x, other) for other in others], others.shape)
    crossing_count = np.sum((others > y) != (at_label > y + offset[1]), axis=0)
    clearance = np.abs(others - y).min(axis=0, initial=height) / height
    return crossing_count + 1.5 * (y < y.max() / 5) + abs(offset[0]) / 150 - clearance / 2


def _pair_labels(
    ax: Axes, labels: Iterable[object] | None, lines: Sequence[Line2D] | None
) -> list[tuple[Line2D, object]]:
    lines = list(ax.lines) if lines is None else lines
    if labels is None:  # Matplotlib names an unlabelled line "_child0", "_child1" and so on.
        return [(x, x.get_label()) for x in lines if not str(x.get_label()).startswith("_child")]
    if len(labels := list(labels)) != len(lines):
        raise ValueError(
            f"There are {len(labels)} labels for {len(lines)} lines. "
            "Give one label a line, or choose the lines with lines=."
        )
    return list(zip(lines, labels, strict=True))


def _make_leader_style(line: Line2D, start: tuple[float, float]) -> dict:
    """Return the arrowprops of a leader to `line`, from `start` in fractions of the label's box."""
    return {"arrowstyle": "-", "ec": line.get_color(), "lw": 0.5, "relpos": start, "patchA": None}


def _get_visible_points(ax: Axes, line: Line2D) -> np.ndarray:
    """Return the finite points of `line` within the x limits, or all if there are none."""
    low, high = sorted(ax.get_xlim())
    # An axhline's x is a fraction of the Axes, not a data value.
    x, y = (line.get_transform() - ax.transData).transform(line.get_xydata()).T
    tolerance = 1e-9 * (high - low)
    is_visible = np.isfinite(y) & (x > low - tolerance) & (x < high + tolerance)
    return np.c_[x, y][is_visible] if is_visible.any() else np.c_[x, y]


def _get_size_in_points(ax: Axes) -> np.ndarray:
    return np.array(ax.bbox.size) * 72 / ax.figure.dpi


def _position_label(
    ax: Axes, anchors: np.ndarray, index: int, font_size: float, is_left: bool, renderer: object
) -> Affine2D:
    """Return label `index`'s origin in pixels, with the least displacement that avoids overlap."""
    pixels_per_point = ax.figure.dpi / 72
    x, y = ax.transData.transform(anchors).T
    order = np.argsort(y, kind="stable")
    # After subtracting the height of the labels below, "no overlap" means "non-decreasing".
    stack_heights = np.arange(len(y)) * LINE_SPACING * font_size * pixels_per_point
    baselines = isotonic_regression(y[order] - stack_heights).x
    y[order] = np.clip(baselines, ax.bbox.y0, ax.bbox.y1 - stack_heights[-1]) + stack_heights
    return Affine2D().translate(x[index] + (-16 if is_left else 16) * pixels_per_point, y[index])
