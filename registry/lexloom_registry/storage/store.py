"""The store: a local directory or S3 prefix that contains all data, and the URI of its MLflow registry."""

import json
import os
import re
import uuid
from dataclasses import dataclass
from typing import Self
from urllib.parse import quote, unquote, urlsplit

from lexloom.errors import InputError
from lexloom_registry.storage.factory import parse_location
from lexloom_registry.storage.location import LocalLocation, Location

DEFAULT_STORE = ".lexloom"
_CONFIG_FILE = "store.json"
_ID_FILE = "store-id"


@dataclass(frozen=True)
class Store:
    root: Location

    @classmethod
    def from_uri(cls, path_or_uri: str | os.PathLike[str] | None = None) -> Self:
        """The default is LEXLOOM_STORE, and then ./.lexloom."""
        return cls(parse_location(path_or_uri or os.environ.get("LEXLOOM_STORE") or DEFAULT_STORE))

    @property
    def stages(self) -> Location:
        """Intermediate results, all of which can be recomputed."""
        return self.root / "stages"

    @property
    def runs(self) -> Location:
        """Published versions, and the artifacts of MLflow runs."""
        return self.root / "runs"

    @property
    def reports(self) -> Location:
        """Each pipeline's latest report."""
        return self.root / "reports"

    @property
    def pipelines(self) -> Location:
        """The state of each pipeline: the stages that its latest run used."""
        return self.root / "pipelines"

    @property
    def leases(self) -> Location:
        return self.root / "leases"

    @property
    def database(self) -> Location:
        return self.root / "mlflow.db"

    @property
    def canonical_uri(self) -> str:
        """The root's URI, or its path with symbolic links resolved."""
        return os.path.realpath(self.root.path) if isinstance(self.root, LocalLocation) else self.root.uri

    def read_id(self) -> str | None:
        """Return the random id that distinguishes this store from one at the same path on another machine."""
        id_file = self.root / _ID_FILE
        return id_file.read().decode().strip() if id_file.get_stat() else None

    def create_id(self) -> None:
        if not self.read_id():
            (self.root / _ID_FILE).create_if_absent(uuid.uuid4().hex.encode())

    def get_tracking_uri(self) -> str | None:
        """Return MLFLOW_TRACKING_URI, else the URI recorded on first use, else None for the embedded database."""
        return os.environ.get("MLFLOW_TRACKING_URI") or self._read_recorded_tracking_uri()

    def has_registry(self) -> bool:
        return bool(self.get_tracking_uri() or self.database.get_stat())

    def check_readable(self) -> None:
        if not self.has_registry():
            raise InputError(f"No Lexloom store exists at {self.root}. Pass --store, or set LEXLOOM_STORE.")

    def prepare_for_run(self) -> None:
        self.check_registry()
        if isinstance(self.root, LocalLocation):
            try:
                self.root.path.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise InputError(f"Cannot create a store at {self.root}: {error.strerror}.") from error

    def check_registry(self) -> None:
        tracking_uri = self.get_tracking_uri() or ""
        is_local_registry = urlsplit(tracking_uri).scheme.startswith(("sqlite", "file")) or "://" not in tracking_uri
        if is_local_registry and not isinstance(self.root, LocalLocation):
            raise InputError(
                f"The store {self.root} needs an MLflow server that all its clients share. "
                "Set MLFLOW_TRACKING_URI to that server's URI."
            )

    def record_tracking_uri(self) -> None:
        """Let readers find the MLflow server from the store alone. Call this after the server has responded."""
        tracking_uri = self.get_tracking_uri()
        # A store with an embedded database keeps it: a recorded URI would hide the versions in that database.
        if not tracking_uri or self.database.get_stat():
            return
        if tracking_uri.startswith("sqlite:///"):
            database_path = unquote(tracking_uri.removeprefix("sqlite:///"))
            tracking_uri = make_sqlite_uri(os.path.abspath(database_path))
        config = {"mlflow": strip_credentials(tracking_uri)}
        (self.root / _CONFIG_FILE).create_if_absent(json.dumps(config).encode())

    def _read_recorded_tracking_uri(self) -> str | None:
        config_file = self.root / _CONFIG_FILE
        try:
            return json.loads(config_file.read())["mlflow"] if config_file.get_stat() else None
        except (json.JSONDecodeError, KeyError, TypeError) as error:
            raise InputError(f'{config_file} must contain JSON like {{"mlflow": "https://host"}}.') from error


def make_sqlite_uri(path: object) -> str:
    return "sqlite:///" + quote(str(path))


def strip_credentials(uri: str) -> str:
    """Remove the user info and the secret query parameters, also from a malformed URI, which error messages show."""
    uri = re.sub(r"(?i)(?<=[?&])[^=&]*(user|pass|pwd|token|secret|key|sig)[^=&]*=[^&]*&?", "", uri).rstrip("?&")
    return re.sub(r"^([\w+]+://)?(?!/|[\w+]+:///).*@", r"\1", uri)
