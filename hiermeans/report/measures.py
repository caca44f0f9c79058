"""The measures of effect: their names and scales, and which columns can supply them."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from hiermeans import effects, validation
from hiermeans.io import ReadResult, spellings
from hiermeans.report.formatting import format_choices, join_words
from hiermeans.scales import SCALES, Scale
from hiermeans.validation import CORRELATIONS, COUNTS, MEANS, ONE_ARM, RATE_PAIRS, RATES

RAW_DATA: dict[tuple[str, ...], str] = {
    COUNTS: "counts in two arms",
    ONE_ARM: "events and total",
    RATES: "events and person-time",
    RATE_PAIRS: "events and person-time in two arms",
    MEANS: "means, standard deviations and sizes",
    CORRELATIONS: "correlation and size",
}


@dataclass(frozen=True)
class Measure:
    """A measure of effect. `MEASURES` holds them all by name.

    Attributes
    ----------
    name : str
        The name on the reported scale, such as "odds ratio".
    scale : str
        The name on the model's scale, such as "log odds ratio".
    prior_scale : float or None
        The scale of a half-normal prior for tau to start from, unless the measure has units.
    inputs : tuple of str
        The columns of raw data that give the measure, if any do.
    effect : callable or None
        The function of `hiermeans.effects` that takes those columns.
    """

    name: str
    scale: str
    prior_scale: float | None
    inputs: tuple[str, ...] = ()
    effect: Any = None

    @property
    def raw(self) -> str | None:
        """The kind of raw data that gives the measure, if any does."""
        kinds = {COUNTS: "counts", ONE_ARM: "events", MEANS: "means", CORRELATIONS: "correlations"}
        return (kinds | {RATES: "rates", RATE_PAIRS: "rates"}).get(self.inputs)

    @property
    def headers(self) -> str:
        """A regular expression for the column headers that name this measure."""
        return spellings.MEASURES.get(self.name, "(?!)")

    @property
    def is_ratio(self) -> bool:
        """Whether the measure is a ratio of two arms, whose logarithm is fitted."""
        return self.name.endswith("ratio")

    @property
    def shown(self) -> Scale:
        """The scale on which results are reported."""
        return SCALES[self._scale_key]

    @property
    def _scale_key(self) -> str:
        return "ratio" if self.is_ratio else self.name if self.name in SCALES else "linear"

    @property
    def contrast_name(self) -> str:
        """What a difference between two effects on the model's scale is reported as."""
        is_logged = self.shown.name == "ratio"
        return f"ratio of {self.name}s" if is_logged else f"change in {self.the_scale}"

    @property
    def contrast_scale(self) -> Scale:
        """The scale on which such a difference is reported."""
        return SCALES["ratio" if self.shown.name == "ratio" else "linear"]

    @property
    def the_scale(self) -> str:
        """The scale as a sentence has it, such as "the log odds ratio" but "Fisher's z"."""
        return self.scale if self.scale[0].isupper() else f"the {self.scale}"

    @property
    def axis(self) -> dict[str, Any]:
        """The arguments ``name``, ``ratio`` and ``scale`` for the figures of `hiermeans.plots`."""
        return {"name": self.name, "ratio": self.is_ratio, "scale": self._scale_key}

    def reported(self, values: Any) -> Any:
        """Transform `values` from the model's scale to the reported scale."""
        return self.shown.to_reported(values)

    def modelled(self, value: float) -> float:
        """Transform `value` from the reported scale to the model's scale."""
        return float(self.shown.to_model(value))


SMD = "standardised mean difference"
MEASURES = {
    measure.name: measure
    for measure in (
        Measure("odds ratio", "log odds ratio", 0.5, COUNTS, effects.log_odds_ratio),
        Measure("risk ratio", "log risk ratio", 0.5, COUNTS, effects.log_risk_ratio),
        Measure("hazard ratio", "log hazard ratio", 0.5),
        Measure("rate ratio", "log rate ratio", 0.5, RATE_PAIRS, effects.log_rate_ratio),
        Measure("ratio", "log ratio", 0.5),
        Measure("risk difference", "risk difference", 0.1, COUNTS, effects.risk_difference),
        Measure("mean difference", "mean difference", None, MEANS, effects.mean_difference),
        Measure(SMD, SMD, 0.5, MEANS, effects.standardized_mean_difference),
        Measure("correlation", "Fisher's z", 0.25, CORRELATIONS, effects.fisher_z),
        Measure("proportion", "logit proportion", 1.0, ONE_ARM, effects.logit_proportion),
        Measure("rate", "log rate", 1.0, RATES, effects.log_rate),
        Measure("effect", "effect", None),  # any estimate, untransformed
    )
}


def parse_measure(name: str) -> tuple[Measure, bool]:
    """Return the measure called `name`, and whether `name` is that of its model scale."""
    key = (
        spellings.normalize_header(str(name))
        .replace("standardized", "standardised")
        .replace("fisherz", "fishersz")
    )
    for measure in MEASURES.values():
        if key in (
            spellings.normalize_header(measure.name),
            spellings.normalize_header(measure.scale),
        ):
            return measure, key == spellings.normalize_header(measure.scale)
    raise ValueError(f"There is no measure {name!r}. Choose {format_choices(MEASURES)}.")


def get_column_sets(measure: Measure, is_scale_named: bool) -> list[tuple[str, ...]]:
    """Return the sets of columns that can supply `measure`, in order of preference."""
    effect_sets: list[tuple[str, ...]] = [validation.ESTIMATES, validation.ESTIMATE_LIMITS]
    if measure.is_ratio:
        effect_sets.insert(len(effect_sets) if is_scale_named else 0, validation.RATIO_LIMITS)
    return [measure.inputs, *effect_sets] if measure.inputs else effect_sets


def validate_measure(reading: ReadResult, measure: Measure, is_scale_named: bool) -> list[str]:
    """Reject columns that contradict `measure` or have an unknown scale, and return cautions."""
    if reading.used == measure.inputs:
        return []
    if reading.used in RAW_DATA:
        candidates = [other.name for other in MEASURES.values() if other.inputs == reading.used]
        reason = f"The file holds each study's {RAW_DATA[reading.used]}"
        if reading.used in (ONE_ARM, RATES) and measure.inputs in (COUNTS, RATE_PAIRS):
            raise ValueError(
                f"{reason} for one arm, but the {measure.name} compares two. Put both arms of a "
                f"study on one row, under the headers {join_words(measure.inputs)}. Only if no "
                f"row is a control arm, set measure to {format_choices(candidates)}."
            )
        raise _make_mismatch_error(reason, measure, candidates)
    role = reading.used[0]
    header = reading.headers[role]
    candidates = spellings.find_measures(header)
    if role == "ratio" and not measure.is_ratio:
        raise _make_mismatch_error(
            f"The column {header!r} holds ratios", measure, candidates or ["ratio"]
        )
    # The measure "ratio" is compatible with any ratio, and "effect" with any measure.
    if candidates and measure.name not in (*candidates, "effect"):
        are_ratios = measure.is_ratio and MEASURES[candidates[0]].is_ratio
        if not (are_ratios and "ratio" in (measure.name, candidates[0])):
            raise _make_mismatch_error(
                f"The header {header!r} names another measure", measure, candidates
            )
    if role == "ratio" or measure.name == "effect":
        return []
    if not (candidates or is_scale_named):
        columns = validation.RATIO_LIMITS if measure.is_ratio else measure.inputs
        raise ValueError(
            f"The scale of the column {header!r} is unknown. If each value is a "
            f'{measure.scale}, set measure = "{measure.scale}". If it is the {measure.name} '
            f"itself, give columns headed {join_words(columns)}. If it "
            'is something else, name that measure, or set measure = "effect".'
        )
    return _validate_estimates(reading.table["estimate"], header, measure, bool(candidates))


def _validate_estimates(
    y: pd.Series, header: str, measure: Measure, header_names_measure: bool
) -> list[str]:
    """Reject estimates that `measure` cannot take, and return a caution if they resemble ratios."""
    if measure.name == "risk difference" and (
        (y.abs() > 1).any() or spellings.is_percentage(header)
    ):
        raise ValueError(
            f"A risk difference lies between -1 and 1, but {header!r} is in other units. Divide "
            'percentage points by 100, or set measure = "effect" to analyse them as they are.'
        )
    if measure.scale != measure.name and y.abs().median() > 10:
        raise ValueError(
            f"The values of {header!r} are typically {y.abs().median():.3g} in size, far too large "
            f'for {measure.the_scale}. Set measure to what they are, or to "effect".'
        )
    if not header_names_measure and measure.is_ratio and (y > 0).all() and 0.5 < y.median() < 2:
        return [
            f'Every value of "{header}" is positive and their median is near 1, as with ratios. '
            'If they are ratios, head the column "ratio" and give their confidence limits.'
        ]
    return []


def _make_mismatch_error(reason: str, measure: Measure, candidates: list[str]) -> ValueError:
    return ValueError(
        f'{reason}, so the measure cannot be "{measure.name}". '
        f"Set measure to {format_choices(candidates)}."
    )
