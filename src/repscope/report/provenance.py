"""How a folder's results were made, with what they have in common said once."""

import json
import shlex
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd
import xarray as xr

from repscope.results import settings
from repscope.stimuli.files import without_folders

LONGEST = 1000  # characters of a value
NOT_SETTINGS = ("analysis", "command", "format_version", "job", "settings", "summary", "versions")


@dataclass
class Group:
    """The settings that some models or results share, and a row of the others for each."""

    common: dict[str, str]
    differing: pd.DataFrame


@dataclass
class Provenance:
    commands: list[str]
    versions: Group
    models: Group
    analyses: dict[str, Group]


def provenance(stored: Mapping[str, xr.Dataset]) -> Provenance:
    """`stored` has each result under its file's name."""
    by_analysis, versions, models = defaultdict(list), [], []
    for file, result in stored.items():
        asked = settings(result)
        # An attribute says what was used, such as the precision, unless it only names a setting.
        made = asked | {n: v for n, v in result.attrs.items() if not isinstance(asked.get(n), dict)}
        if isinstance(made.get("model"), dict):
            models.append(_lines(made["model"]))
            made["model"] = made["model"]["name"]
        if "energy" in result:
            made["energy"] = result["energy"].to_series().dropna().unique().tolist()
        versions.append(json.loads(made["versions"]) | {"format": str(made["format_version"])})
        for name in NOT_SETTINGS:
            made.pop(name, None)
        by_analysis[result.attrs["analysis"]].append(_lines({"file": file} | made))
    commands = (result.attrs["command"] for result in stored.values() if "command" in result.attrs)
    analyses = {name: _grouped(rows) for name, rows in by_analysis.items()}
    return Provenance(
        list(dict.fromkeys(map(_private, commands))), _grouped(versions), _grouped(models), analyses
    )


def _private(command: str) -> str:
    return shlex.join(map(without_folders, shlex.split(command)))


def _grouped(rows: list[dict[str, str]]) -> Group:
    frame = pd.DataFrame(rows).fillna("-").drop_duplicates()
    same = [name for name in frame if frame[name].nunique() == 1]
    return Group({name: frame[name].iloc[0] for name in same}, frame.drop(columns=same))


def _lines(record: Mapping[str, Any]) -> dict[str, str]:
    return {name: _shortened(_text(value)) for name, value in record.items()}


def _text(value: Any, nested: bool = False) -> str:
    if isinstance(value, dict):
        parts = "; ".join(f"{name}: {_text(part, True)}" for name, part in value.items())
        return f"({parts})" if nested and parts else parts or "none"
    if isinstance(value, list):
        shown = value if len(value) <= 12 else [*value[:3], f"… {len(value):,} in all"]
        parts = ", ".join(_text(part, True) for part in shown)
        return f"[{parts}]" if nested else parts or "none"
    return "none" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)


def _shortened(line: str) -> str:
    return line if len(line) <= LONGEST else f"{line[:LONGEST]} …"
