"""The first run."""

from sitefold.api.jobs import validate
from sitefold.api.result import Result
from sitefold.files.write import write_files
from sitefold.options.jobs import DemoOptions
from sitefold.options.option import keywords, stated
from sitefold.study.demo import DEMO_FILES, FOLDER
from sitefold.study.study import Study

FORMULA = (
    "rcs(age, 3) + sex + rcs(sbp, 3) + delay + conscious + subtype + atrial_fibrillation + visible_infarct"
)
LABELS = {
    "dead_14d": "Death by 14 days",
    "age": "Age (years)",
    "sex": "Sex",
    "sbp": "Systolic pressure (mmHg)",
    "delay": "Time since onset (hours)",
    "conscious": "Consciousness",
    "subtype": "Stroke subtype",
    "atrial_fibrillation": "Atrial fibrillation",
    "visible_infarct": "Infarct visible on CT",
}


@keywords(DemoOptions)
def demo(options: DemoOptions) -> Result:
    """Validate a model of early death after a stroke for a new country, against the trial's own score.

    Parameters
    ----------
    {options}

    Returns
    -------
    Result
        `out` also gets a copy of `demo_data("stroke")` with its credit, so that its plan can be run again.

    Examples
    --------
    >>> sf.demo().models
    ['random-intercept', 'trial_score']
    """
    data = DEMO_FILES["stroke"]
    if options.out is not None:
        write_files(
            options.out, {data.name: data.read_bytes(), "DATA.md": (FOLDER / "README.md").read_bytes()}
        )
        data = options.out / data.name
    study = Study(data, outcome="dead_14d", site="country", site_word="country", label=LABELS)
    return validate(study, FORMULA, model="random-intercept", existing="trial_score", **stated(options))
