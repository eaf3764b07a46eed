"""Imports point down the package's layout, never up."""

import ast
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[1] / "src" / "repscope"

# From the top. Folders on one level may use each other.
LEVELS = [
    ["__init__", "__main__"],
    ["cli"],
    ["studies"],
    ["report"],
    ["analyses"],
    ["results"],
    ["search"],
    ["measures", "stats", "variance"],
    ["stimuli"],
    ["models"],
    ["errors", "jit"],
]
KNOW_NO_NETWORKS = {"search", "measures", "stats", "variance", "stimuli"}
LEVEL = {name: index for index, names in enumerate(LEVELS) for name in names}
FILES = {
    file: file.relative_to(SOURCE).parts[0].partition(".")[0]
    for file in (*SOURCE.rglob("*.py"), *SOURCE.rglob("*.pyi"))
}


def imports(file):
    """The line and the folder or library of each import, those inside functions too."""
    package = ("repscope", *file.parent.relative_to(SOURCE).parts)
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            start = []
            if isinstance(node, ast.ImportFrom):
                start += package[: len(package) + 1 - node.level] if node.level else ()
                start += node.module.split(".") if node.module else ()
            for alias in node.names:
                first, *rest = [*start, *alias.name.split(".")]
                if first != "repscope":
                    yield node.lineno, first
                else:  # A public name comes through the top of the package.
                    yield node.lineno, rest[0] if rest and rest[0] in LEVEL else "__init__"


@pytest.mark.parametrize("folder", sorted(set(FILES.values())))
def test_imports_point_down(folder):
    banned = {name for name in LEVEL if LEVEL[name] < LEVEL[folder]}
    if folder in KNOW_NO_NETWORKS:
        banned |= {"models", "timm", "torchvision", "transformers"}
    wrong = [
        f"{file.relative_to(SOURCE)}:{line} imports {name}"
        for file in FILES
        if FILES[file] == folder
        for line, name in imports(file)
        if name in banned
    ]
    assert not wrong, "\n".join(wrong)
