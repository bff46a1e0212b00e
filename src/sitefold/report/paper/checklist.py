"""The items of TRIPOD+AI and TRIPOD-Cluster, numbered as published, with their topics in our own words."""

from collections.abc import Iterator

from sitefold.report.blocks import Block, Paragraph, PrintedTable
from sitefold.report.paper.supplies import Supply, authors, supplies
from sitefold.report.view import View

# Its number, its topic, and either a key of `supplies` or what the authors must always write.
Item = tuple[str, str, str | Supply]

_TITLE = authors("Say whether a model is developed or validated, for whom, and for what outcome")
_FUNDING = authors("The funders and their role")
_ASSESSORS = authors("Their training and background, where judgement was needed")
_TRIPOD_AI: list[Item] = [
    ("1", "Title", _TITLE),
    ("2", "Abstract", "abstract"),
    ("3a", "Clinical background", authors("The need for a model, and those that exist")),
    ("3b", "Intended use", authors("For which patients, at what point in care, and by whom")),
    ("3c", "Known inequalities in health", authors("Those that bear on this outcome")),
    ("4", "Aims", authors("Development, validation or both")),
    ("5a", "Where the data came from", authors("Each source, why it was used, and whom it represents")),
    ("5b", "Period of the data", "dates"),
    ("6a", "Setting and centres", "setting"),
    ("6b", "Who was eligible", authors("Criteria for inclusion and exclusion")),
    ("6c", "Treatments", authors("What patients received, and how the analysis dealt with it")),
    ("7", "Preparing the data", "preparation"),
    ("8a", "Outcome and horizon", "outcome"),
    ("8b", "Who judged the outcome", _ASSESSORS),
    ("8c", "Blinding of the outcome", authors("What its assessors could see")),
    ("9a", "Choice of candidate predictors", "candidates"),
    ("9b", "Definition of predictors", "variables"),
    ("9c", "Who judged the predictors", _ASSESSORS),
    ("10", "Sample size", "size"),
    ("11", "Missing values", "missing"),
    ("12a", "Division into training and test data", "partition"),
    ("12b", "Coding of predictors", "coding"),
    ("12c", "Model, tuning and internal validation", "building"),
    ("12d", "Allowing for and measuring differences between clusters", "heterogeneity"),
    ("12e", "Measures and plots of performance", "measures"),
    ("12f", "Methods of updating", "updating"),
    ("12g", "How predictions were made", "predicting"),
    ("13", "Corrections for a rare outcome", "imbalance"),
    ("14", "Fairness", "fairness"),
    ("15", "What the model returns, and thresholds", "output"),
    ("16", "How training and test data differ", "differences"),
    ("17", "Ethics", authors("The approving body, and consent or its waiver")),
    ("18a", "Funding", _FUNDING),
    ("18b", "Competing interests", authors("Those of each author")),
    ("18c", "Protocol", authors("Where it is, or that there was none")),
    ("18d", "Registration", authors("The register and number, or that there is none")),
    ("18e", "Access to the data", authors("Whether and how they can be had")),
    ("18f", "Access to the code", "code"),
    ("19", "Involving patients and the public", authors("Their part in the study, or that they had none")),
    ("20a", "Flow of participants", "flow"),
    ("20b", "Characteristics, overall and by setting", "characteristics"),
    ("20c", "Validation against development data", "case mix"),
    ("21", "Participants and events in each analysis", "counts"),
    ("22", "The whole model and access to it", "model"),
    ("23a", "Performance with its uncertainty", "performance"),
    ("23b", "Heterogeneity in performance", "variation"),
    ("24", "Results of updating", "updated"),
    ("25", "Interpretation", authors("Meaning, fairness, and earlier evidence")),
    ("26", "Limitations", authors("Each, with its likely effect on the results")),
    ("27a", "Poor or absent inputs in use", authors("How users should notice and handle them")),
    ("27b", "Demands on users", authors("What they must do, and the skill that it takes")),
    ("27c", "Further research", authors("What is needed before wider use")),
]
_ONLY_FOR_DEVELOPMENT = "9a", "12a", "12b", "12c", "15", "22", "27a", "27b"
_TRIPOD_CLUSTER: list[Item] = [
    ("1", "Title", _TITLE),
    ("2", "Abstract", "abstract"),
    ("3", "Background and aims", authors("The clinical need, earlier models, and why clustered data")),
    (
        "4",
        "Participants and data",
        authors("Who and which sources qualified, and how the data were obtained"),
    ),
    ("5", "Sample size", "size"),
    ("6", "Outcome and predictors", "variables"),
    ("7a", "Preparing the data", "preparation"),
    ("7b", "Judging each cluster's risk of bias", authors("The method")),
    ("7c", "How validation data differ", "differences"),
    ("7d", "Missing values", "missing"),
    ("8a", "Coding of predictors", "coding"),
    ("8b", "Model, building steps and validation design", "building"),
    ("8c", "What may vary by cluster", "effects"),
    ("8d", "How predictions were made", "predicting"),
    ("8e", "Measures of performance", "measures"),
    ("8f", "Measuring heterogeneity", "heterogeneity"),
    ("8g", "Updating", "updating"),
    ("9", "Planned subgroup and sensitivity analyses", authors("Which were planned")),
    ("10a", "Flow of clusters and participants", "flow"),
    ("10b", "Characteristics, overall and by cluster", "characteristics"),
    ("10c", "Validation against development data", "case mix"),
    ("11", "Risk of bias in each cluster", authors("The judgements")),
    ("12a", "Heterogeneity that changed the model", authors("Any such change")),
    ("12b", "The whole model and how to use it", "model"),
    ("13a", "Performance, overall and by cluster", "performance"),
    ("13b", "Heterogeneity in performance", "variation"),
    ("14", "Results of updating", "updated"),
    ("15", "Subgroup and sensitivity results", "further"),
    ("16", "Interpretation and limits", authors("Meaning, earlier evidence, strengths and weaknesses")),
    ("17", "Implications", authors("Use elsewhere, and research still needed")),
    ("18", "Supplementary material", "supplement"),
    ("19", "Funding", _FUNDING),
]


def blocks(view: View) -> Iterator[Block]:
    known = supplies(view)
    yield Paragraph(
        "These are drafts towards the 27 items of TRIPOD+AI (Collins and colleagues, BMJ 2024;385:e078378) and the 19 "
        "of TRIPOD-Cluster (Debray and colleagues, BMJ 2023;380:e071018), which is for clustered data. The topics are "
        "in our own words. Software cannot complete them: check the paper against the published checklists."
    )
    develops = view.fitted and not all(
        each.method in ("existing", "recalibrated") for each in view.facts.models.values()
    )
    yield _table("TRIPOD+AI", _TRIPOD_AI, known, () if develops else _ONLY_FOR_DEVELOPMENT)
    yield _table("TRIPOD-Cluster", _TRIPOD_CLUSTER, known)


def _table(
    name: str, items: list[Item], known: dict[str, Supply], idle: tuple[str, ...] = ()
) -> PrintedTable:
    rows = []
    for number, topic, source in items:
        supply = (
            Supply(applies=False) if number in idle else known[source] if isinstance(source, str) else source
        )
        rows.append([number, topic, supply.status, "; ".join(supply.sections), supply.left])
    header = ["Item", "Topic", "Status", "Section", "Left for the authors"]
    note = "Items that do not apply are for studies that develop a model." * bool(idle)
    return PrintedTable(f"{name} checklist", header, rows, note, words=range(5))
