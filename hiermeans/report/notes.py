"""The one list of an analysis's notes. The screen, the paragraph and the files select from it."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import numpy as np

from hiermeans.io import ReadResult
from hiermeans.report.formatting import format_count, format_labels, join_words
from hiermeans.report.measures import RAW_DATA, SMD, Measure
from hiermeans.report.model_data import ModelData
from hiermeans.report.row_checks import describe_repeats
from hiermeans.validation import COUNTS, ESTIMATES, MEANS, RATE_PAIRS, RATES

# The kinds of `hiermeans.notes.Note` that concern the studies, and so belong in the methods.
METHOD_TEMPLATES = {
    "missing": "We left out {} that lacked a value ({}).",
    "zero cell": "We added 0.5 to the cells of {} with a zero cell ({}).",
    "zero cell se": "For standard errors alone, we added 0.5 to the cells of {} with a zero ({}).",
    "no events": "We left out {} in which nobody or everybody had the event ({}).",
}


class ReportNote(NamedTuple):
    """A sentence of the methods, a remark on rows of the input, or a caution."""

    category: Literal["method", "input", "caution"]
    text: str


def select_notes(note_log: list[ReportNote], category: str) -> list[str]:
    """Return the texts of the notes in `category`."""
    return [note.text for note in note_log if note.category == category]


def collect_data_notes(
    reading: ReadResult, data: ModelData, measure: Measure, options: Mapping[str, Any]
) -> list[ReportNote]:
    """Return the source of the effects, then each selection, exclusion and correction."""
    methods = [_describe_source(reading, data, measure)]
    conditions = [
        f"{header} was {join_words(np.ravel(values), 'or')}"
        for header, values in (options.get("where") or {}).items()
    ]
    if conditions:
        methods.append(f"We selected the results whose {join_words(conditions)}.")
    noun = get_row_noun(reading, data)
    for note in [*reading.notes, *data.effect_notes]:
        if template := METHOD_TEMPLATES.get(note.kind):
            # A study whose row lacks a value may have another row that is analysed.
            count = format_count(len(note.studies), "result" if note.kind == "missing" else noun)
            methods.append(template.format(count, format_labels(note.studies)))
    if noun == "result" and "cluster" not in data.fit_options:
        methods.append("All results were treated as independent, even if they shared a source.")
    # With clusters, labels are expected to repeat.
    inputs = [
        note
        for note in reading.notes
        if note.kind != "relabelled" or "cluster" not in data.fit_options
    ]
    inputs += [note for note in data.effect_notes if note.kind == "no events"]
    return [
        *(ReportNote("method", text) for text in methods),
        *(ReportNote("input", str(note)) for note in inputs),
        *(
            ReportNote("caution", str(note))
            for note in data.effect_notes
            if note.kind == "lopsided"
        ),
    ]


def get_row_noun(reading: ReadResult, data: ModelData) -> str:
    """Return "study" if each row is one, and otherwise "result"."""
    return "result" if "cluster" in data.fit_options or describe_repeats(reading) else "study"


def _describe_source(reading: ReadResult, data: ModelData, measure: Measure) -> str:
    quantity = f"the {measure.name}" if "ratio" in reading.used else measure.the_scale
    noun = get_row_noun(reading, data)
    if data.fit_options["likelihood"] != "normal":
        text = f"The data were each {noun}'s {RAW_DATA[reading.used]}."
    elif reading.used == measure.inputs:
        text = (
            f"For each {noun}, {quantity}{" (Hedges' g)" if measure.name == SMD else ''} "
            f"was computed from its {RAW_DATA[reading.used]}."
        )
    elif reading.used == ESTIMATES:
        text = f"For each {noun}, {quantity} and its standard error were taken as given."
    else:
        levels = sorted(set(reading.table.get("confidence_level", [0.95])))
        text = (
            f"For each {noun}, {quantity} was taken as given, and the standard error was recovered "
            f"from its {' or '.join(f'{100 * level:g}%' for level in levels)} confidence limits."
        )
    if reading.used == RATES:
        text += f" Rates are events per unit of person-time ({reading.headers['exposure']})."
    if reading.used in (COUNTS, MEANS, RATE_PAIRS):
        text += (
            f" Each {measure.name} is treated {'over' if measure.is_ratio else 'minus'} control."
        )
    return text
