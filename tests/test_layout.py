"""Imports point down the package's layout, never up, and never in a circle."""

import ast
import graphlib
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[1] / "src" / "repscope"

# From the top. Folders on one level may use each other.
LEVELS = [
    ["__init__", "__main__"],
    ["cli"],
    ["profiling", "papers"],
    ["studies"],
    ["report"],
    ["analyses"],
    ["inference", "synthesis", "factorial", "surveying"],
    ["presentation"],
    ["results"],
    ["search", "measures", "stats", "variance"],
    ["models"],
    ["stimuli"],
    ["console", "errors", "jit", "process", "progress", "small_maps"],
]
KNOW_NO_NETWORKS = {"search", "measures", "stats", "variance", "stimuli"}
LEVEL = {name: index for index, names in enumerate(LEVELS) for name in names}
FILES = {
    file: file.relative_to(SOURCE).parts[0].partition(".")[0]
    for file in (*SOURCE.rglob("*.py"), *SOURCE.rglob("*.pyi"))
}


def imports(file):
    """The line and the dotted name of each import, those inside functions or for types too."""
    package = ("repscope", *file.parent.relative_to(SOURCE).parts)
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            start = []
            if isinstance(node, ast.ImportFrom):
                start += package[: len(package) + 1 - node.level] if node.level else ()
                start += node.module.split(".") if node.module else ()
            for alias in node.names:
                yield node.lineno, [*start, *alias.name.split(".")]


def folder_of(name):
    """The folder or the library. A public name comes through the top of the package."""
    first, *rest = name
    return first if first != "repscope" else rest[0] if rest and rest[0] in LEVEL else "__init__"


def file_of(name):
    for end in range(len(name), 0, -1):
        path = SOURCE.parent.joinpath(*name[:end])
        for file in (path.with_suffix(".py"), path / "__init__.py"):
            if file in FILES:
                return file
    return None


@pytest.mark.parametrize("folder", sorted(set(FILES.values())))
def test_imports_point_down(folder):
    banned = {name for name in LEVEL if LEVEL[name] < LEVEL[folder]}
    if folder in KNOW_NO_NETWORKS:
        banned |= {"models", "timm", "torchvision", "transformers"}
    if folder == "search":
        banned |= {"concurrent", "threading"}
    wrong = [
        f"{file.relative_to(SOURCE)}:{line} imports {'.'.join(name)}"
        for file in FILES
        if FILES[file] == folder
        for line, name in imports(file)
        if folder_of(name) in banned
    ]
    assert not wrong, "\n".join(wrong)


def test_no_files_import_each_other():
    needs = {file: {file_of(name) for _, name in imports(file)} - {None} for file in FILES}
    order = graphlib.TopologicalSorter(needs).static_order()  # which raises with any circle
    assert set(order) == set(FILES)
