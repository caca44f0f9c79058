"""The recognised spellings of headers, and the roles that they denote.

Headers are matched without their case, accents, spaces and punctuation, so "Std. Error" is
"stderror". A header has several roles when its cells hold several numbers, as "OR (95% CI)" does.
"""

import re
import unicodedata
from functools import lru_cache

from hiermeans.validation import is_count

TREATED = "treated|treatment|treat|trt|tx|experimental|exp|intervention|exposed|active|drug"
CONTROL = "controls?|ctrl|ctl|cont|placebo|comparator|comparison|unexposed"
ARMS = {"treated": f"(?:{TREATED}|t|e|1i?)", "control": f"(?:{CONTROL}|c|2i?|0)"}
NUMBER_OF = "(?:n|no|num|number)(?:of)?"
EVENTS = "(?:events?|deaths?|cases|responders|successes|conversions)"
SIZE = f"(?:total)?(?:totals?|n|(?:sample)?size|(?:{NUMBER_OF})?(?:patients|participants))"
SD = "(?:sd|std|stdev|(?:std|standard)dev(?:iation)?)"
EXPOSURE = (
    "(?:total)?(?:(?:person|patient)(?:time|years?|yrs?|months?|weeks?|days?)(?:atrisk)?"
    "|(?:time|years)atrisk|exposure(?:time)?|py(?:ea)?rs?|pys?)"
)
ARM_COLUMNS = {
    "events": f"(?:{NUMBER_OF})?{EVENTS}|{EVENTS}n|pos",
    "nonevents": "nonevents?|failures|survivors|neg",
    "total": SIZE,
    "mean": "mean|average|m",
    "sd": SD,
    "variance": "var|variance",
    "exposure": EXPOSURE,
    "events total": f"nn|{EVENTS}(?:total|n)",
    "mean sd": f"(?:mean|m){SD}",
}

RATIO = (
    "(?:adjusted|adj|a|mh|peto)?"
    "(?:or|rr|hr|irr|(?:odds|risk|hazard|rate|incidencerate)?ratios?|relativerisks?)"
)
LOG_RATIO = f"(?:log|ln){RATIO}"
DIFFERENCE = "(?:standardi[sz]ed|std|weighted)?(?:mean|risk)?diff(?:erence)?(?:inmeans)?|[sw]?md|rd"
EFFECT = (
    "(?:(?:point|effect)?estimated?|est|(?:estimated|treatment|estimatedtreatment)?effect(?:size)?"
    f"|es|yi|te|beta|coef(?:ficient)?|hedgess?g|cohens?d|fishers?z|givmean|metaes"
    f"|logit(?:eventrate|proportion)?|{DIFFERENCE}|{LOG_RATIO})"
)
SE = "(?:se|(?:standard|std|st)err(?:or)?)"
OF_EFFECT = f"(?:(?:of)?(?:the)?(?:{EFFECT}|effectestimate|mean|[dgyz]))?"
CI = "(?:ci|cl|conf(?:idence)?(?:int(?:erval)?|limits?)?|interval)"
AROUND_LIMIT = f"(?:{CI}|limit|bound|of|{RATIO}|{EFFECT}){{0,3}}"

# Each entry: the roles, and the pattern of their headers. The first match applies.
SPELLINGS = {
    "estimate": EFFECT,
    "se": f"sei|sem|metase|{SE}{OF_EFFECT}|(?:{EFFECT}|[dg]){SE}",
    "variance": f"vi|(?:sampling)?var(?:iance)?{OF_EFFECT}|{EFFECT}var(?:iance)?|{SE}(?:2|squared)",
    "ratio": f"{RATIO}|exp(?:b|{EFFECT})|{EFFECT}{RATIO}|{RATIO}estimate",
    "correlation": "ri|r|cor|corr|(?:pearsons?)?correlation(?:coefficient|r)?|pearsons?r",
    "n": f"ni|{SIZE}",
    "events": f"xi|(?:{NUMBER_OF})?{EVENTS}",
    "exposure": f"ti|{EXPOSURE}",
    "confidence_level": f"{CI}level",
    **{
        " ".join(f"{arm}_{role}" for role in roles.split()): (
            f"{word}(?:group|arm)?(?:{pattern})|(?:{pattern})(?:in|group|arm)?{word}(?:group|arm)?"
        )
        for arm, word in ARMS.items()
        for roles, pattern in ARM_COLUMNS.items()
    },
}
METAFOR = {
    "treated_events": "ai|x1i",
    "treated_nonevents": "bi",
    "treated_exposure": "t1i",
    "control_events": "x2i",
    "control_nonevents": "di",
    "control_exposure": "t2i",
}
# Roles that apply only if another header is present: metafor's ci and mi, BDA3's sigma,
# and the variance of O - E in Cochrane's programs.
CONTEXT_DEPENDENT = {
    "ci": (["ai"], ("control_events",)),
    "mi": (["xi"], ("nonevents",)),
    **dict.fromkeys(["sigma", "sigmaj"], (["y", "yj"], ("se",))),
    **dict.fromkeys(["var", "variance", "v"], (["oe"], ())),
}
# These are matched after the confidence level is removed.
LIMITS = {
    "lower": f"{AROUND_LIMIT}(?:lower|low|lo|lb|ll|lcl|lci){AROUND_LIMIT}|l|cil|cistart|metacil",
    "upper": f"{AROUND_LIMIT}(?:upper|high|hi|up|ub|ul|ucl|uci){AROUND_LIMIT}|u|ciu|ciend|metaciu",
    "lower upper": CI,
    "ratio lower upper": f"{RATIO}(?:and|with)?{CI}",
    "estimate lower upper": f"{EFFECT}(?:and|with)?{CI}",
}
# For a column in ``columns``: the words by which its header says that each cell holds more numbers,
# and their roles, by the last word of the first number's role.
FOLLOWING_NUMBERS = {
    "ratio": (CI, ("lower", "upper")),
    "estimate": (CI, ("lower", "upper")),
    "events": ("n n|events total", ("total",)),
    "mean": (SD, ("sd",)),
}
# These have other meanings too, so they apply only if no exact spelling has the role.
AMBIGUOUS_SPELLINGS = {
    "estimate": "y|yj|b|d|g|mean",
    "variance": "v",
    "events": "x",
    "treated_events treated_total": f"(?:{TREATED})(?:group|arm)?",
    "control_events control_total": f"(?:{CONTROL})(?:group|arm)?",
}
AUTHOR = "(?:first)?authors?(?:and)?(?:year)?"
YEAR = "(?:study|publication|pub)?(?:year|yr)(?:ofstudy|ofpublication)?"
YEAR_IN_TEXT = re.compile(r"(?<!\d)(?:19|20)\d\d(?!\d)")
IDENTIFIER = (
    "(?:study|trial|article|paper|publication|reference|citation)(?:id|name|no|number|label)?"
    "|studies|studyorsubgroup|(?:metastudy)?labels?|slab|studlab|id|doi|pmid"
)
OUTCOME = "(?:outcome|endpoint)|(?:outcome|comparison|analysis)(?:number|no|id|name|group)"
INCLUSION = "(?:(?:in|ex)clu(?:ded?|sion)|eligible|keep|use)(?:(?:in|from)?(?:meta)?analysis|yn)?"
SITE = "school|site|cent(?:re|er)|hospital|experiment|test|group"
# In order of preference.
LABELS = [
    "(?:study|metastudy)?labels?|slab|studlab",
    "study(?:name|orsubgroup)?|studies",
    "studyid",
    "trial(?:name|id)?",
    AUTHOR,
    "source|reference|citation|paper",
    "name",
    SITE,
    "id",
]
ANY_LABEL = "|".join(LABELS)
# The patterns by which a header names a measure.
MEASURES = {
    "odds ratio": r"odds|\b(log|ln)?(adjusted|adj|a)?or\b",
    "risk ratio": r"risk ?ratio|relative ?risk|\b(log|ln)?(adjusted|adj|a)?rr\b",
    "hazard ratio": r"hazard|\b(log|ln)?(adjusted|adj|a)?hr\b",
    "rate ratio": r"rate ?ratio|\b(log|ln)?(adjusted|adj|a)?i?rr\b",
    "ratio": r"\b(log|ln) ?ratio",
    "risk difference": r"risk ?diff|\brd\b",
    "mean difference": r"^(weighted ?)?mean ?diff|^diff\w* in means|\bw?md\b",
    "standardised mean difference": r"standardi|^std ?(mean|diff)|\bsmd\b|hedges|cohen|^[dg]$",
    "correlation": "fisher",
    "proportion": "logit",
}
PERCENT = re.compile(
    r"(?<!\d)(?<!\d\.)(?:(?:80|9\d)(?:\.\d+)?(?!\d| [^clu])|\d\d?(?:\.\d+)?(?= ?%))"
    r"|(?<=^q)\d\d?\.\d+",
    re.I,
)
# "90% CI", "90% two-sided limits", "confidence level: 90%", and the same in related languages.
INTERVAL = r"\b(?:(?:c[il]|ic|ki)s?\b|(?:[ck]onf[i.]|credib|limit|interval)\w*)"
LEVEL_IN_PROSE = re.compile(
    rf"(?i)\b([5-9]\d(?:\.\d+)?) ?(?:%|per ?cent)(?:[ -]*(?:two.sided )?{INTERVAL})"
    rf"|{INTERVAL}(?: level| at| of)?[ :=(]*([89]\d(?:\.\d+)?) ?%"
)
# A header with one of these words, such as "se_cm", may belong to the estimate.
UNCERTAINTY_WORDS = {
    "se": "sei?|(?:standard|std|st) ?err(?:or)?",
    "variance": "vi|var|variance",
    "lower": "lower|lcl|lci",
    "upper": "upper|ucl|uci",
}
QUANTILE = re.compile(r"(?:q|ci)?[ _]?(\d\d?(?:\.\d+)?) ?%|q(\d\d?\.\d+)", re.IGNORECASE)
BRACKETS = re.compile(r"[(\[]([^()\[\]]*)[)\]]")


@lru_cache(maxsize=4096)
def normalize_header(header: str) -> str:
    """Return a header's letters and digits, in lower case."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKD", header[:200]).casefold())


def _match_spelling(header: str, spellings: dict[str, str]) -> tuple[str, ...]:
    key = normalize_header(header)
    found = (roles for roles, pattern in spellings.items() if re.fullmatch(pattern, key))
    return tuple(next(found, "").split())


@lru_cache(maxsize=4096)
def parse_header(header: str) -> tuple[tuple[str, ...], bool]:
    """Return the roles that a header denotes, and whether its spelling is ambiguous."""
    if quantile := QUANTILE.fullmatch(header):
        percent = float(quantile[1] or quantile[2])
        return ("lower",) if percent <= 10 else ("upper",) if percent >= 90 else (), True
    if len(header) > 200 or not any(map(str.isalpha, header)):
        return (), False
    inner = " ".join(BRACKETS.findall(header))
    if matches_header(EFFECT, header) and matches_header(SE, inner):
        return ("estimate", "se"), False
    roles = (
        _match_spelling(header, SPELLINGS)
        or _match_spelling(header, METAFOR)
        or _match_spelling(PERCENT.sub("", header), LIMITS)
    )
    is_ambiguous = False
    if not roles and BRACKETS.search(header):
        # Brackets mostly hold units, but in "Effect (OR)" or "OR (log)" they change the meaning.
        roles, is_ambiguous = parse_header(BRACKETS.sub("", header))
        if has_word(f"log|ln|logged|logscale|{LOG_RATIO}", inner):
            roles = tuple("estimate" if role == "ratio" else role for role in roles)
        elif has_word(RATIO, inner) and "/" not in inner:
            roles = tuple("ratio" if role == "estimate" else role for role in roles)
        elif has_word(f"{SD}|{SE}|var|variance|z", inner):
            abbreviation = ("sd",) if matches_header(SD, inner) else parse_header(inner)[0]
            if tuple(role.rpartition("_")[2] for role in roles) != abbreviation:
                roles = ()
    elif not roles:
        roles, is_ambiguous = _match_spelling(header, AMBIGUOUS_SPELLINGS), True
    # A percentage is not a count, and "total.se" is not "totals" in the arm "e".
    is_other = has_word(UNCERTAINTY_WORDS["se"], header) or is_percentage(header)
    if is_other and any(map(is_count, roles)):
        return (), False
    return roles, is_ambiguous


def extend_role(role: str, header: str) -> tuple[str, ...]:
    """Return `role`, and those of any numbers that follow it, as under "OS HR (95% CI)"."""
    arm, separator, quantity = role.rpartition("_")
    pattern, following = FOLLOWING_NUMBERS.get(quantity, ("", ()))
    if not (following and has_word(pattern, header)):
        return (role,)
    return (role, *(arm + separator + each for each in following))


def matches_header(pattern: str, header: str) -> bool:
    """Return whether a normalised header, without its brackets, matches `pattern`."""
    return bool(re.fullmatch(pattern, normalize_header(BRACKETS.sub("", header))))


def split_words(header: str) -> list[str]:
    """Split a header into words, in lower case."""
    return re.findall(r"[^\W_]+", header.casefold())


def has_word(pattern: str, header: str) -> bool:
    """Return whether `pattern` matches a whole word of a header, or several in a row."""
    return bool(re.search(rf"\b(?:{pattern})\b", " ".join(split_words(header))))


def is_arm_header(header: str) -> bool:
    """Return whether any word of a header names an arm."""
    return has_word(f"{TREATED}|{CONTROL}", header)


def is_percentage(header: str) -> bool:
    """Return whether a header marks its values as percentages, as "SE (%)" does."""
    has_sign = re.search(r"(?<!\d)(?<!\d )(?:%|per ?cent)", header, re.IGNORECASE)
    return bool(has_sign) and not has_word(FOLLOWING_NUMBERS["events"][0], header)  # "n/N (%)"


def find_spread(header: str) -> str:
    """Return "variance" or "se" if a header names that measure of spread, and otherwise ""."""
    text = " ".join([header, *parse_header(header)[0]])
    return next(
        (role for role in ("variance", "se") if has_word(UNCERTAINTY_WORDS[role], text)), ""
    )


def find_measures(header: str) -> list[str]:
    """List the measures that the header of an estimate or a ratio can stand for."""
    spaced = " ".join(split_words(header))
    return [measure for measure, pattern in MEASURES.items() if re.search(pattern, spaced)]


def find_confidence_level(headers: list[str], prose: str) -> float | None:
    """Return the confidence level in headers such as "90% CI" or "5%", or else in the prose."""
    found = [percent for header in headers for percent in PERCENT.findall(header)]
    levels = sorted(set(map(float, found or map("".join, LEVEL_IN_PROSE.findall(prose)))))
    if len(levels) == 2 and sum(levels) == 100:
        return round((levels[1] - levels[0]) / 100, 9)
    if len(levels) > 1 or min(levels, default=50) < 50:
        raise ValueError(
            f"It states no single confidence level, but {levels}. State it in {headers}."
        )
    return round(levels[0] / 100, 9) if levels else None
