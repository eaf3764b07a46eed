"""Keeps a profile's folder from holding two networks under one name."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import xarray as xr

from repscope.errors import RepscopeError
from repscope.inference.measured import STEP
from repscope.models.model import Model
from repscope.results import settings
from repscope.results.folders import results_in
from repscope.studies.folder import Folder


def check_names(folder: Folder, models: Sequence[Model], replaced: Collection[str]) -> None:
    """Refuse results of other weights that a summary would take for these models'.

    Those with the `replaced` names are about to go. If a checkpoint has changed, so has its run.
    """
    stored = {file: list(_records(result)) for file, result in results_in(folder.path).items()}
    for model in (each for each in models if "readouts" not in each.record()):
        own = [x for records in stored.values() for x in records if x["name"] == model.name]
        if all(record["fingerprint"] == model.fingerprint for record in own):
            continue
        stale = [
            file.name
            for file, records in stored.items()
            if file.stem not in replaced and any(_is_stale(x, model) for x in records)
        ]
        if stale:
            more = f" and {len(stale) - 3} more" if stale[3:] else ""
            how = "delete those" if folder.overwrite else "replace them with --overwrite"
            raise RepscopeError(
                f"{folder.path} holds results of other weights under the name {model.name}: "
                f"{', '.join(stale[:3])}{more}. Choose another folder or name, or {how}."
            )


def _is_stale(record: dict[str, Any], model: Model) -> bool:
    is_same_run = record["name"].partition(STEP)[0] == model.name.partition(STEP)[0]
    return is_same_run and record["fingerprint"] != model.fingerprint


def _records(result: xr.Dataset) -> Iterator[dict[str, Any]]:
    """Of its models. A read-out, or an earlier version, gives one network another fingerprint."""
    made = settings(result)
    for side in (made, made.get("a"), made.get("b")):
        record = side.get("model") if isinstance(side, dict) else None
        if isinstance(record, dict) and "signature" in record and not record.get("readouts"):
            yield record
