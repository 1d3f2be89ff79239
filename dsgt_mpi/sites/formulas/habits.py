"""What people write out of habit from R and Stata, and what to write here."""

import re

from dsgt_mpi.sites.reading.request import SITE

FUNCTIONS = {
    "offset": "pass its argument to --offset",
    "cluster": "pass the column to --cluster",
    "frailty": "there are no random effects; write strata(column), or pass the column to --cluster",
    "strata": "it needs --family cox, and must be a term of its own",
    "Surv": "it is an outcome, and needs --family cox",
    "cbind": "it is an outcome, and needs --family binomial",
    "relevel": "write C(column, Treatment('reference'))",
    "ifelse": "write np.where(test, yes, no)",
    "cond": "write np.where(test, yes, no)",
    "cut": "write a step for each cut, such as I(x >= 40) + I(x >= 65)",
    "interaction": "write a:b",
    "ln": "write log(x)",
    "pmin": "write np.minimum(a, b)",
    "pmax": "write np.maximum(a, b)",
    "c": "write a list as [1, 2]",
    "inlist": "write x.isin([1, 2])",
    "inrange": "write x.between(1, 2)",
    "missing": "in --where, write x.isna(); elsewhere, incomplete rows are dropped",
    **dict.fromkeys(["factor", "ordered"], "write C(column)"),
    **dict.fromkeys(["ns", "rcs", "s", "pspline"], "for a natural spline, write cr(x, df=4, constraints='center')"),
}

NOTATIONS = {
    r"\bas\.(factor|character|ordered)\(": "write C(column)",
    r"\bas\.(numeric|integer)\(": "write the column alone, or a test such as I(g == 'yes')",
    r"\bis\.na\(": "in --where, write x.isna(); elsewhere, incomplete rows are dropped",
    r"~.*!(?!=)": "write ~ in place of !",
    r"~.*(&&|\|\|)": "write & and | singly",
    r"##": "write a * b for Stata's a##b",
    r"#": "write a:b for Stata's a#b",
    r"(\w+)\$(\w+)": "write the column's name alone, {1}",
    r"%in%": "write x.isin([…]) for a list of values, or a / b for nesting",
    r"\b(TRUE|FALSE)\b|\w\s*=\s*[TF]\s*[,)]": "write True or False",
}


def in_formula(formula: str) -> str | None:
    """Advice on a notation that formulas do not have, or in which they mean something else."""
    bare = re.sub(r"""`[^`]*`|'[^']*'|"[^"]*\"""", "name", formula)
    outside = _without_calls(bare)
    if match := re.search(r"\([^()]*?\|\|?\s*([^()]+?)\s*\)", outside):
        return f"there are no random effects; {_for_random_effects(match[1])}"
    if match := re.search(r"\|\s*([\w.]+)", outside):
        return f"in place of |, write {_fixed_effects(match[1])}"
    if match := re.search(r"~.*?([\w.]+…?)\s*(?:\^|\*\*)\s*(\d+)", outside):
        return f"a formula's power of one column is that column; write I({match[1].replace('…', '(…)')}**{match[2]})"
    if "~" not in bare and re.fullmatch(r"\s*[\w.]+(\s+[\w.#]+)+\s*", bare):
        outcome, *terms = bare.split()
        return f"write {outcome} ~ {' + '.join(terms)}"
    return in_notation(bare)


def _for_random_effects(group: str) -> str:
    advice = f"pass --cluster {group} for errors that allow for them"
    if group == SITE:
        advice += ", or --by-site for an effect that differs by site"
    return f"{advice}; or write {_fixed_effects(group)}"


def _fixed_effects(group: str) -> str:
    if group == SITE:
        return f"+ {SITE} for fixed effects"
    return f"+ C({group}) for fixed effects, but only if each value of {group} means the same at every site"


def in_notation(text: str) -> str | None:
    for pattern, advice in NOTATIONS.items():
        if match := re.search(pattern, text):
            return advice.format(*match.groups())
    return None


def _without_calls(formula: str) -> str:
    """The formula's own notation, with … for the arguments of each call and for each expression in braces."""
    kept, depth = "", 0
    for character in formula:
        if depth:
            depth += (character in "({") - (character in ")}")
        elif character == "{" or (character == "(" and re.match(r"[\w.]", kept[-1:])):
            kept, depth = kept + "…", 1
        else:
            kept += character
    return kept
