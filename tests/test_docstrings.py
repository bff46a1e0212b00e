"""Every public name explains itself, with an example that runs."""

import doctest

import pytest

import sitefold as sf

ONLY_RETURNED_OR_RAISED = {"Audit", "Pooled", "Simulation", "ClippedRiskWarning", "UndefinedMetricWarning"}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", sorted(set(sf.__all__) - ONLY_RETURNED_OR_RAISED))
def test_the_examples_give_what_they_show(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runner, said = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE), []
    for each in doctest.DocTestFinder().find(getattr(sf, name), name, module=False, globs={"sf": sf}):
        runner.run(each, out=said.append)
    assert runner.tries
    assert not runner.failures, "".join(said)
