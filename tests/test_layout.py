"""The rules of CONTRIBUTING.md that the import contracts do not cover."""

import ast
from collections import Counter
from pathlib import Path

FILES = list((Path(__file__).parents[1] / "src/sitefold").rglob("*.py"))


def test_no_two_classes_share_a_name():
    nodes = (node for file in FILES for node in ast.parse(file.read_bytes()).body)
    names = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


def test_no_folder_has_more_than_18_files():
    assert Counter(file.parent for file in FILES).most_common(1)[0][1] <= 18
