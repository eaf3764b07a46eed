"""Published weights: a quick, clear end when they cannot be had."""

from collections.abc import Callable
from typing import Any

from repscope.errors import RepscopeError, first_line

WAYS_OUT = "name a weights file (--weights), or measure random weights (--untrained)"
FILES = ("model.safetensors", "pytorch_model.bin", "config.json")


def fetched(name: str, fetch: Callable[[], Any], repository: str | None = None) -> Any:
    """What `fetch` returns. It may download from a Hugging Face `repository`."""
    if repository:
        _check_connection(name, repository)
    try:
        return fetch()
    except Exception as error:  # each hub client has its own family of errors
        raise RepscopeError(
            f"Could not load {name} ({first_line(error)}). Check the name and the network "
            f"connection, {WAYS_OUT}."
        ) from error


def _check_connection(name: str, repository: str) -> None:
    """One request, as the hub's own client retries for half a minute for each file."""
    import huggingface_hub as hub

    try:
        if not any(isinstance(hub.try_to_load_from_cache(repository, f), str) for f in FILES):
            hub.get_hf_file_metadata(hub.hf_hub_url(repository, "config.json"))
    except hub.errors.HfHubHTTPError, hub.errors.HFValidationError:
        return  # an answer, or a wrong name, which the download explains better
    except Exception as error:
        raise RepscopeError(
            f"{name} has not been downloaded, and the Hugging Face hub cannot be reached "
            f"({first_line(error)}). Connect to the network, {WAYS_OUT}."
        ) from error
