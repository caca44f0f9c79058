"""Assign each role to a column, from the candidates' headers and values."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from hiermeans.io import consistency, headers, numbers, spellings
from hiermeans.io.headers import EXPLICIT, PARTIAL, Candidate, Header, find_complete_sets
from hiermeans.io.rows import Rows
from hiermeans.notes import OptionError
from hiermeans.numerics.arrays import Array
from hiermeans.validation import COUNTS, Roles, format_list, is_count

SIZES = ("treated_total", "control_total", "total", "n")


def standardize_roles(roles: Roles) -> Roles:
    """Return the standard columns that `roles` are converted to."""
    return tuple(
        role.replace("_variance", "_sd").replace("variance", "se").replace("nonevents", "total")
        for role in roles
    )


def assign_roles(rows: Rows, needs: Sequence[Roles]) -> Roles:
    """Fill `rows.roles` and `rows.data`, and return the set of roles to use."""
    column_map = rows.options["columns"]
    values = {}
    for each in rows.candidates:
        column = numbers.parse_numbers(
            rows.cells[:, each.column], rows.decimal, each.role, each.roles
        )
        # Whole numbers above 1 are no correlations: r also stands for responders.
        is_r = each.rank != EXPLICIT and spellings.matches_header(
            "ri?", rows.headers[each.column].name
        )
        if is_r and (column > 1).any() and not (column % 1 > 0).any():
            each = each._replace(role="events", roles=("events",))
        values[each] = column
    best = _select_candidates(_filter_candidates(values, rows), rows.headers)
    rows.roles = {role: candidates[0] for role, candidates in best.items()}
    rows.data = {role: values[candidate] for role, candidate in rows.roles.items()}
    conflicts = {
        role: [rows.headers[each.column].text for each in (first, *others)]
        for role, (first, *others) in best.items()
        if any((rows.cells[:, first.column] != rows.cells[:, each.column]).any() for each in others)
    }
    _derive_columns(rows)
    is_inferred = "estimate" in best.keys() - conflicts.keys() - column_map.keys()
    ratio_evidence = _detect_ratio(rows) if is_inferred else ""
    if not (complete_sets := find_complete_sets(rows.roles)):
        raise make_missing_columns_error(rows.headers, list(rows.roles.values()), needs)
    usable = [each for need in needs for each in complete_sets if standardize_roles(each) == need]
    used = max(usable or complete_sets, key=lambda each: len(column_map.keys() & set(each)))
    if unresolved := [role for role in used if role in conflicts]:
        raise _make_conflict_error(unresolved[0], conflicts)
    if ratio_evidence and "estimate" in used:
        header = rows.get_header("estimate")
        raise OptionError(
            f"{header!r} looks like a ratio, since {ratio_evidence}. A ratio is analysed on the "
            "log scale, from its confidence limits. If it is one, pass ",
            {"columns": {"ratio": header}},
            "; if not, pass ",
            {"columns": {"estimate": header}},
            ".",
        )
    rows.roles = {role: each for role, each in rows.roles.items() if role not in conflicts}
    rows.data = {role: column for role, column in rows.data.items() if role not in conflicts}
    return used


def _filter_candidates(values: dict[Candidate, Array], rows: Rows) -> list[Candidate]:
    """Discard the candidates whose cells contradict their headers."""
    unparsed = {each for each in values if each.rank != EXPLICIT and np.isnan(values[each]).all()}
    parsed_roles = {each.role for each in values.keys() - unparsed}
    # An ambiguous header may mean something else, as "Treatment" does above names of drugs.
    viable = values.keys() - {
        each
        for each in unparsed
        if rows.headers[each.column].is_ambiguous
        or each.rank == PARTIAL
        or each.role in parsed_roles
    }

    # Programs leave the columns that they do not use empty, or fill them with zeros.
    empty = {each for each in unparsed if all(map(numbers.is_missing, rows.cells[:, each.column]))}
    zero = {
        c for c in viable - unparsed if c.rank != EXPLICIT and not np.nan_to_num(values[c]).any()
    }
    unused = empty | {each for each in zero if each.role in (*SIZES, "se", "variance")}
    for roles in find_complete_sets({each.role for each in viable}):
        members = {min(c for c in viable if c.role == role) for role in roles if role not in SIZES}
        unused |= members if members <= zero | empty else set()
    filled = viable - unused
    return sorted(filled if find_complete_sets({each.role for each in filled}) else viable)


def _select_candidates(
    candidates: list[Candidate], header_row: list[Header]
) -> dict[str, list[Candidate]]:
    """Return each role's candidates of the best rank. `candidates` is sorted by rank."""
    best: dict[str, list[Candidate]] = defaultdict(list)
    arm_quantities = {each.role.partition("_")[2] for each in candidates}
    for each in candidates:
        # Beside "Placebo mean", a plain "Mean" or an "Aspirin mean" is most likely the other arm.
        is_mean = spellings.matches_header("mean", header_row[each.column].name)
        is_inferred = each.rank != EXPLICIT and each.role in ("estimate", "events")
        is_other_arm = is_inferred and ("mean" if is_mean else each.role) in arm_quantities
        # A partial match competes with any spelling, but not with a column in ``columns``.
        if not is_other_arm and all(
            each.rank == other.rank or (each.rank == PARTIAL and other.rank != EXPLICIT)
            for other in best[each.role]
        ):
            best[each.role].append(each)
    for role in spellings.UNCERTAINTY_WORDS:
        ranks = {each.rank for each in best[role]}
        is_limit = role in ("lower", "upper")
        effects = (is_limit and best["ratio"]) or best["estimate"] or best["ratio"]
        if effects and EXPLICIT not in ranks and (PARTIAL in ranks or not is_limit):
            best[role] = _match_effect(effects[0].column, best[role], candidates, header_row)
    return {role: selected for role, selected in best.items() if selected}


def _match_effect(
    effect_column: int,
    options: list[Candidate],
    candidates: list[Candidate],
    header_row: list[Header],
) -> list[Candidate]:
    """Keep the `options` for an se, a variance or a limit whose qualifiers suit the effect's."""
    words = [set(spellings.split_words(header.text)) for header in header_row]
    ignored = {
        effect_column,
        *(c.column for c in candidates if c.role in spellings.UNCERTAINTY_WORDS),
    }
    other_headers = [each for column, each in enumerate(words) if column not in ignored]
    matching: list[Candidate] = []
    neutral: list[Candidate] = []
    for option in options:
        text = " ".join(spellings.split_words(header_row[option.column].text))
        text = re.sub(
            rf"\b(?:{spellings.UNCERTAINTY_WORDS[option.role]}|9\d|ci|limit|of)\b", "", text
        )
        qualifiers = set(text.split())
        # "se_age" belongs to "age_mean", but "seTE" does not belong to its variant "seTE_adjusted".
        owners = [
            each for each in other_headers if qualifiers <= each and not words[option.column] < each
        ]
        if qualifiers and qualifiers <= words[effect_column] and qualifiers not in other_headers:
            matching.append(option)
        elif not qualifiers or not (owners or spellings.is_arm_header(text)):
            neutral.append(option)
    return matching or (neutral if any(each.rank < PARTIAL for each in neutral) else [])


def _derive_columns(rows: Rows) -> None:
    """Add the totals that non-events imply, and the confidence level that the file states."""
    data = rows.data
    for arm in "", "treated_", "control_":
        if f"{arm}events" in data and f"{arm}nonevents" in data:
            data.setdefault(f"{arm}total", data[f"{arm}events"] + data[f"{arm}nonevents"])
    if (level := data.get("confidence_level")) is not None:
        data["confidence_level"] = np.where(level > 1, level / 100, level)
    elif "lower" in data and "upper" in data:
        roles = ["lower", "upper", *(r for r, each in rows.roles.items() if len(each.roles) == 3)]
        if level := spellings.find_confidence_level(
            list(map(rows.get_header, roles)), "\n".join(rows.captions)
        ):
            data["confidence_level"] = np.full(len(rows.lines), level)


def _detect_ratio(rows: Rows) -> str:
    """Reassign an estimate that is provably a ratio. If it only may be one, return the evidence."""
    header = rows.get_header("estimate")
    captions = "\n".join(rows.captions)
    is_generic = not (
        spellings.find_measures(header) or spellings.matches_header("yi|te|givmean", header)
    )
    by_captions = "ratio" in " ".join(spellings.find_measures(captions))
    by_captions &= is_generic and not re.search(r"(?i)\b(?:log|ln)", captions)
    has_limits = "lower" in rows.data and "upper" in rows.data
    by_limits = has_limits and consistency.limits_imply_ratio(rows.data, is_generic)
    by_counts = consistency.counts_imply_ratio(rows.data)
    if (is_generic and by_counts) or (by_captions and by_limits):
        rows.roles.setdefault("ratio", rows.roles.pop("estimate"))
        rows.data.setdefault("ratio", rows.data.pop("estimate"))
    elif by_counts or by_limits:
        return (
            "it equals the counts' ratio" if by_counts else "its limits fit only on the log scale"
        )
    elif by_captions and not has_limits and not (rows.data["estimate"] <= 0).any():
        return "the file mentions ratios and every value is positive"
    return ""


def make_missing_columns_error(
    header_row: list[Header], candidates: list[Candidate], needs: Sequence[Roles]
) -> OptionError:
    """Build the error for a header with no complete set. It offers only sets that suit `needs`."""
    suitable = [
        each for need in needs for each in headers.ROLE_SETS if standardize_roles(each) == need
    ] or headers.ROLE_SETS
    found = Counter(each.role for each in candidates)
    # Two columns of means are two arms, and no reason to pass over the caller's first choice.
    certain = {role for role in found if role != "estimate" or found[role] == 1}
    begun = [each for each in suitable if certain.intersection(each)] or suitable[:1]
    nearest = max(begun, key=lambda roles: sum(1 if role in found else -0.6 for role in roles))
    absent = [role for role in nearest if role not in found]
    message = (
        f"No column was recognised as {' or '.join(absent)} "
        f"among {headers.format_headers(header_row)}. "
    )
    if "ratio" in found:
        message += "A ratio needs its confidence limits; a standard error goes with a log ratio. "
    elif "se" in absent and any(spellings.matches_header(spellings.SD, h.text) for h in header_row):
        message += "A standard deviation is not a standard error: for a mean, se is sd / sqrt(n). "
    elif any(map(is_count, absent)) and any(spellings.is_percentage(h.text) for h in header_row):
        message += "A percentage is not a count: add a column of counts. "
    if any(role.endswith("_sd") for role in absent):
        message += "An arm's sd is that of its people: for a standard error, give se * sqrt(n). "
    if any(role.startswith("control") for role in absent):
        message += "Both arms of a study must be on one row. "
    if "upper" in absent or any(role.endswith("_sd") for role in absent):
        message += f"{headers.COMPOUND_ADVICE} "
    if "se" not in found and (unassigned := [h.text for h in header_row if h.roles == ("se",)]):
        message += f"By its header, {unassigned[0]!r} is the standard error of something else. "
    return OptionError(
        f"{message}If the file has what is lacking, name it with ",
        {"columns": dict.fromkeys(absent, "its header")},
        ', with "variance" in place of "se" if it holds variances' if "se" in absent else "",
        ". The header must have one of these sets of columns:",
        format_list(map(", ".join, suitable), len(suitable)),
    )


def _make_conflict_error(role: str, conflicts: dict[str, list[str]]) -> OptionError:
    message = f"The columns {conflicts[role]} could each be {role}"
    if role == "events" and len(conflicts[role]) == len(conflicts.get("total", [])) == 2:
        arms = np.transpose([conflicts[role], conflicts["total"]]).ravel().tolist()
        message += ", and nothing says which arm is which. If the treated arm comes first, pass "
        return OptionError(message, {"columns": dict(zip(COUNTS, arms, strict=True))}, ".")
    return OptionError(
        f"{message}. Choose one, as in ", {"columns": {role: conflicts[role][0]}}, "."
    )
