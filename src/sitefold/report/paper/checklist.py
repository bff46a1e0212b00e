"""The topics of TRIPOD-Cluster, with what this report supplies and what only the authors can."""

from collections.abc import Iterator

from sitefold.report.blocks import Block, Paragraph, PrintedTable
from sitefold.report.view import View

_TEXT, _DATA, _DESIGN, _EXISTING = "Draft text", "Data", "Design", "Existing model"


def blocks(view: View) -> Iterator[Block]:
    fitted, sites = view.fitted, view.has_sites
    updated = len(view.whole("local_updates")) > 0
    compared = len(view.models) > 1 or len(view.whole("targets")) > 0
    grouped = len(view.whole("subgroups")) > 0
    existing = view.own.existing is not None
    compared_mix = existing and bool(view.table("case_mix").filter(["difference"]).notna().any(axis=None))
    # Item, topic, where this report has it, and what is left for the authors.
    items = [
        ("1", "Title", "", "Say whether a model is developed or validated, for whom, and for what outcome"),
        ("2", "Abstract", "Findings", "The abstract itself"),
        ("3", "Background and aims", "", "The clinical need, earlier models, and why clustered data"),
        ("4", "Participants and data", "", "Who and which sources qualified, and how the data were obtained"),
        ("5", "Sample size", _DESIGN * bool(view.facts.sample_size), "Why the study has this size"),
        ("6", "Outcome and predictors", _DATA, "How and when each was measured, and by whom"),
        ("7a", "Preparing the data", _DATA, "Cleaning, harmonising and linking done beforehand"),
        ("7b", "Judging each cluster's risk of bias", "", "The method"),
        ("7c", "How validation data differ", _DESIGN * fitted, "Differences in setting and definitions"),
        ("7d", "Missing values", _TEXT, "" if fitted else "How the model's makers handled them"),
        ("8a", "Coding of predictors", "Model" * fitted, "" if fitted else "From the model's makers"),
        ("8b", "Model, building steps and validation design", _TEXT, "Any choice made before this run"),
        ("8c", "What may vary by cluster", _TEXT * fitted, "" if fitted else "From the model's makers"),
        (
            "8d",
            "How predictions were made",
            _TEXT * fitted,
            "" if fitted else "How the given ones were computed",
        ),
        ("8e", "Measures of performance", _TEXT, ""),
        ("8f", "Measuring heterogeneity", _TEXT * sites, "" if sites else "No sites were compared"),
        ("8g", "Updating", _TEXT * updated, "" if updated else "None was run; describe any that was"),
        ("9", "Planned subgroup and sensitivity analyses", "", "Which were planned"),
        ("10a", "Flow of clusters and participants", _DATA, "Exclusions before this file was made"),
        ("10b", "Characteristics, overall and by cluster", _DATA, "Any that are not in the model"),
        (
            "10c",
            "Validation against development data",
            _DESIGN if fitted else _EXISTING * compared_mix,
            "" if fitted or compared_mix else "The comparison",
        ),
        ("11", "Risk of bias in each cluster", "", "The judgements"),
        ("12a", "Heterogeneity that changed the model", "", "Any such change"),
        (
            "12b",
            "The whole model and how to use it",
            "Model" if fitted else _EXISTING * existing,
            "" if fitted else "Cite the model",
        ),
        ("13a", "Performance, overall and by cluster", "Performance" + "; Sites" * sites, ""),
        ("13b", "Heterogeneity in performance", "Sites" * sites, "" if sites else "No sites were compared"),
        (
            "14",
            "Results of updating",
            "Comparisons" * updated,
            "The updated model" if updated else "If any was done",
        ),
        (
            "15",
            "Subgroup and sensitivity results",
            "; ".join(["Subgroups"] * grouped + ["Comparisons"] * compared),
            "Any other run" if grouped else "Subgroups, and any other run",
        ),
        ("16", "Interpretation and limits", "", "Meaning, earlier evidence, strengths and weaknesses"),
        ("17", "Implications", "", "Use elsewhere, and research still needed"),
        ("18", "Supplementary material", "Record", "Where the protocol, code and data can be had"),
        ("19", "Funding", "", "The funders and their role"),
    ]
    yield Paragraph(
        "This is a draft towards the 19 items of TRIPOD-Cluster (Debray and colleagues, BMJ 2023;380:e071018), "
        "with the topics in our own words. Software cannot complete them: check the paper against the published "
        "checklist."
    )
    rows = [
        [item, topic, "Authors" if not here else "In part" if left else "Filled in", here, left]
        for item, topic, here, left in items
    ]
    header = ["Item", "Topic", "Status", "Section", "Left for the authors"]
    yield PrintedTable("Reporting checklist", header, rows, words=range(5))
