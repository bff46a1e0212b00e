"""Methods: a formula in words."""

from collections.abc import Iterator

from sitefold.errors import InputError, counted, listed
from sitefold.features.formula import Formula, Term, formula_name, parse_formula, split_formula
from sitefold.features.formula_terms import Column, Factor, IsMissing
from sitefold.outcomes.methods import Penalised, Unpenalised
from sitefold.report.paper.phrases import all_of, ask, named, quoted
from sitefold.report.paper.references import Citations
from sitefold.report.view import View, records

_MOST_NAMED, _MOST_TERMS = 40, 10
_FUNCTIONS = {
    "log": "its logarithm",
    "log2": "its logarithm to base 2",
    "log10": "its logarithm to base 10",
    "log1p": "the logarithm of 1 plus its value",
    "sqrt": "its square root",
}
_SPLINES = {"ns": "natural cubic spline", "cr": "natural cubic spline", "bs": "B-spline"}


def candidates(view: View, cite: Citations) -> Iterator[str]:
    plan = view.plan
    shared = [plan.formula] if isinstance(plan.formula, str) else plan.formula or ()
    written = [formula_name(text) for text in shared]
    written += [(name, str(each["formula"])) for name, each in plan.candidates.items()]
    if not written:
        return
    has_columns = False
    for name, text in written:
        whose = f" of {quoted(name)}" if name and len(written) > 1 else ""
        try:
            # The random effects come last, and are described with the model.
            formula = parse_formula(split_formula(text)[1].partition(" + (1 ")[0])
        except InputError:  # A plan of format 1 may need its data to be understood.
            yield ask(f"describe the predictors{whose}, which plan.toml lists")
            continue
        has_columns |= bool(formula.terms)
        yield from _formula_words(view, formula, whose, cite)
    if (
        added := ["the logarithm of its size"] * plan.add_size
        + ["the means of its predictors"] * plan.add_means
    ):
        yield f"For each {plan.cluster}, we added {listed(added)}, derived once and without the outcomes."
    if has_columns:
        methods = (view.kind.methods.get(each.method) for each in view.facts.models.values())
        if any(isinstance(method, Unpenalised | Penalised) for method in methods):
            yield "In regression, numerical predictors were linear terms unless stated otherwise."
        if plan.min_cell > 1 and any("categor" in each for each in _readings(view).values()):
            yield f"Any category with fewer than {plan.min_cell} patients in a training set was merged with others."
        yield ask("say why these predictors were chosen, and how and when each was measured")


def _formula_words(view: View, formula: Formula, whose: str, cite: Citations) -> Iterator[str]:
    special = {*formula.offsets, *formula.strata, *formula.later}
    terms = [term for term in formula.terms if term not in special]
    if len(terms) > _MOST_NAMED and len(formula.sources) > _MOST_NAMED:
        yield f"There were {len(formula.sources):,} candidate predictors{whose}."
        yield ask("describe them by kind, and list them in a supplement")
        terms = [term for term in formula.derived if term not in special]
        if single := [term[0] for term in terms if len(term) == 1][:_MOST_TERMS]:
            yield f"They included {_main_effects(view, single, cite)}."
    elif single := [term[0] for term in terms if len(term) == 1]:
        count = len(Formula(tuple((each,) for each in single)).sources)
        subject = f"candidate predictors{whose} were" if count > 1 else f"only candidate predictor{whose} was"
        yield f"The {subject} {_main_effects(view, single, cite)}."
    elif not terms:
        yield f"There were no candidate predictors{whose}."
    if products := [_term_words(view, term) for term in terms if len(term) > 1]:
        noun = "interactions" if len(products) > 1 else "interaction"
        yield f"We included the {noun} of {listed(products, most=_MOST_TERMS)}."
    for term in formula.offsets:
        yield f"We included {named(view, term[0].argument)} as an offset, with its coefficient fixed at 1."
    for term in formula.strata:
        yield f"The baseline hazard was stratified by {_term_words(view, term)}."
    for term, time in list(formula.later.items())[:_MOST_TERMS]:
        yield f"The effect of {_term_words(view, term)} was allowed to change at time {time:g}."


def _subject(view: View, factor: Factor) -> str:
    """The column that a factor reads, or its expression if it reads several."""
    sources = Formula(((factor,),)).sources
    return named(view, sources[0]) if len(sources) == 1 else factor.argument


def _term_words(view: View, term: Term) -> str:
    return " with ".join(_subject(view, factor) for factor in term if factor.start is None)


def _readings(view: View) -> dict[str, str]:
    """For each predictor, 'numbers' or such as '3 categories'."""
    rows = records(view.whole("readings"))
    return {row["column"]: row["read_as"].partition(":")[0] for row in rows if row["role"] == "predictor"}


def _main_effects(view: View, factors: list[Factor], cite: Citations) -> str:
    read_as = _readings(view)
    forms: dict[str, list[str]] = {}
    for factor in factors:
        subject = _subject(view, factor)
        kind = read_as.get(factor.expression.name, "") if isinstance(factor.expression, Column) else ""
        form = _form(factor, kind)
        forms.setdefault(subject, []).append("" if form == subject else form)
    # A linear term needs a remark only beside another form.
    words = [
        subject + f", as {listed(form or 'a linear term' for form in own)}" * any(own)
        for subject, own in forms.items()
    ]
    first = next((j for j, each in enumerate(words) if "restricted cubic" in each), None)
    if first is not None:
        words[first] += cite("strategies")
    return all_of(words)


def _form(factor: Factor, read_as: str) -> str:
    """To follow 'as'. Empty for a column that enters as it stands."""
    settings, transform = dict(factor.settings), factor.transform
    if isinstance(factor.expression, IsMissing):
        return "an indicator of whether it was missing"
    if transform == "C" or factor.is_bare:
        if "categor" in read_as:
            return "" if read_as.startswith("2 ") else read_as
        return "categories" * (transform == "C")
    if transform is None:
        if factor.is_comparison:
            return f"an indicator of {factor.argument}"
        function, _, inner = factor.argument.removeprefix("np.").partition("(")
        plain = inner.removesuffix(")").strip("`") in Formula(((factor,),)).sources
        return _FUNCTIONS[function] if plain and function in _FUNCTIONS else factor.argument
    inner = "" if isinstance(factor.expression, Column) else f" in {factor.argument}"
    knots = settings.get("knots", 5 if transform == "rcs" else None)
    where = f"knots at {listed((f'{each:g}' for each in knots), most=12)}" if isinstance(knots, tuple) else ""
    if transform == "rcs":
        return f"a restricted cubic spline{inner} with {where or f'{knots} knots'}"
    if transform in _SPLINES:
        freedom = counted(settings["df"], "degree") + " of freedom" if "df" in settings else ""
        return f"a {_SPLINES[transform]}{inner}" + f" with {where or freedom}" * bool(where or freedom)
    if transform == "poly":
        return f"a polynomial{inner}" + (f" of degree {settings['degree']}" if "degree" in settings else "")
    return f"a {'centred' if transform == 'center' else 'standardised'} linear term{inner}"
