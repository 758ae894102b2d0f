"""Access to the Hugging Face hub. A failed request never counts as a missing model or file."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath

from lexloom.errors import InputError, LexloomError

MODEL_FILES = "config.json", "modules.json"  # a model has at least one

_CONFIGURATION_PATTERNS = ["*.json", "*.txt", "*.model", "*.jinja"]
# In the root, or in a module's directory such as 2_Dense or query_0_Transformer.
_WEIGHT_FILE = re.compile(r"((\w+_)?\d+_\w+/)*(pytorch_|adapter_)?model(-\d+-of-\d+)?\.(safetensors|bin)")


def resolve_commit(model: str, revision: str | None) -> str:
    """Return the commit that `revision` refers to. If the hub is unreachable, a cached commit is used."""
    from huggingface_hub import errors, hf_hub_download

    failures: list[Exception] = []
    with _translate_errors(model):
        for name in MODEL_FILES:
            try:
                return Path(hf_hub_download(model, name, revision=revision)).parent.name  # snapshots/<commit>/
            except (errors.HfHubHTTPError, errors.EntryNotFoundError, errors.HFValidationError) as error:
                failures.append(error)
    for failure in failures:
        raise_if_unavailable(model, failure)
    revision_suffix = f" at revision {revision!r}" if revision else ""
    raise InputError(
        f"Unknown model {model!r}{revision_suffix}: it is not a directory, and the Hugging Face hub did not supply it. "
        "Check the name, HF_HUB_OFFLINE, and HF_TOKEN for a private model."
    ) from failures[-1]


def find_file(model: str, commit: str, name: str) -> Path | None:
    """Return the path of the cached file, downloading it if necessary, or None if the model has no such file."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if (paths := _list_cached_tree(model, commit)) is not None and name not in paths:
        return None
    if (cached := try_to_load_from_cache(model, name, revision=commit)) is not None:
        return Path(cached) if isinstance(cached, str) else None  # otherwise the marker of a cached 404
    with _translate_errors(model), _suppress_not_found():
        return Path(hf_hub_download(model, name, revision=commit))
    return None


def get_file_size(model: str, commit: str, name: str) -> int:
    """Return the size in bytes, or 0 if the file does not exist or is not cached in offline mode."""
    from huggingface_hub import constants, get_hf_file_metadata, hf_hub_url, is_offline_mode, try_to_load_from_cache

    if isinstance(cached := try_to_load_from_cache(model, name, revision=commit), str):
        return Path(cached).stat().st_size
    paths = _list_cached_tree(model, commit)
    if cached is None and (paths is None or name in paths) and not is_offline_mode():
        with _translate_errors(model), _suppress_not_found():
            url = hf_hub_url(model, name, revision=commit)
            return get_hf_file_metadata(url, timeout=constants.HF_HUB_ETAG_TIMEOUT).size or 0
    return 0


def download_model(model: str, commit: str) -> None:
    """Cache every file that loading reads, since the libraries treat a failed optional download as a missing file."""
    from huggingface_hub import is_offline_mode, snapshot_download

    if is_offline_mode():
        return
    with _translate_errors(model):
        snapshot_download(model, revision=commit, allow_patterns=_CONFIGURATION_PATTERNS)
        # If the listing fails, snapshot_download returns the files that happen to be cached.
        if (paths := _list_cached_tree(model, commit)) is None:
            raise LexloomError(f"The Hugging Face hub did not list the files of model {model!r}. Retry later.")
        # Weights are last, so that an interrupted download cannot be loaded in offline mode.
        snapshot_download(model, revision=commit, allow_patterns=_select_weight_files(paths))


def raise_if_unavailable(model: str, error: BaseException) -> None:
    """Raise LexloomError if `error` was caused by a connection failure, a rate limit or a server error."""
    from huggingface_hub import errors
    from huggingface_hub.utils import httpx

    status = _get_status_code(error)
    for cause in _iter_causes(error):
        if isinstance(cause, httpx.TransportError | errors.FileMetadataError) or status in (408, 429) or status >= 500:
            raise _build_request_error(model, error) from error


def _select_weight_files(paths: list[str]) -> list[str]:
    """Select each directory's safetensors files, or its PyTorch checkpoints if it has none."""
    weights = [PurePosixPath(path) for path in paths if _WEIGHT_FILE.fullmatch(path)]
    safetensors_directories = {path.parent for path in weights if path.suffix == ".safetensors"}
    return [
        str(path) for path in weights if path.suffix == ".safetensors" or path.parent not in safetensors_directories
    ]


def _list_cached_tree(model: str, commit: str) -> list[str] | None:
    from huggingface_hub import errors, get_cached_repo_tree

    with suppress(errors.CachedRepoTreeNotFoundError):
        return [file.path for file in get_cached_repo_tree(model, revision=commit)]
    return None


@contextmanager
def _translate_errors(model: str) -> Iterator[None]:
    from huggingface_hub import errors
    from huggingface_hub.utils import httpx

    try:
        yield
    except errors.GatedRepoError as error:
        raise InputError(f"Model {model!r} is gated. Request access on the hub, and set HF_TOKEN.") from error
    except (httpx.HTTPError, errors.EntryNotFoundError, errors.XetDownloadError) as error:
        raise _build_request_error(model, error) from error


@contextmanager
def _suppress_not_found() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # a mirror's 404 lacks the hub's headers, and arrives wrapped in another type
        if _get_status_code(error) != 404:
            raise


def _build_request_error(model: str, error: BaseException) -> LexloomError:
    status = _get_status_code(error)
    reason = f"HTTP {status}" if status else " ".join(str([*_iter_causes(error)][-1]).split())[:200].rstrip(".")
    return LexloomError(f"A request to the Hugging Face hub for model {model!r} failed: {reason}.")


def _get_status_code(error: BaseException) -> int:
    """Return the HTTP status that caused `error`, or 0."""
    from huggingface_hub.errors import HfHubHTTPError

    return next((cause.response.status_code for cause in _iter_causes(error) if isinstance(cause, HfHubHTTPError)), 0)


def _iter_causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__
