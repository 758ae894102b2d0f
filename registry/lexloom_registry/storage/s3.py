"""Locations on S3, or on any S3-compatible server."""

import io
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from itertools import accumulate
from pathlib import Path
from typing import Any, BinaryIO, Self, cast

import boto3
import smart_open.s3
from boto3.exceptions import S3UploadFailedError
from boto3.s3.transfer import TransferConfig
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError, ParamValidationError

from lexloom.errors import InputError, LexloomError
from lexloom_registry.storage.concurrency import MAX_CONCURRENT_REQUESTS, map_requests
from lexloom_registry.storage.fencing import check_leases
from lexloom_registry.storage.location import AccessDeniedError, BytesLike, FileStat, Location

_MULTIPART_THRESHOLD_BYTES = 64 << 20  # AWS rejects a single PUT of over 5 GiB
_PART_BYTES = 16 << 20
_MAX_CONFLICT_ATTEMPTS = 6
_CLIENT_LOCK = threading.Lock()  # otherwise each thread of a pool would create a client
_INPUT_ERROR_CODES = {"InvalidAccessKeyId", "NoSuchBucket", "SignatureDoesNotMatch"}
# A user who has set only MLflow's endpoint does not intend to send data to AWS.
_ENDPOINT_VARIABLES = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "MLFLOW_S3_ENDPOINT_URL")


def get_endpoint() -> str | None:
    return next(filter(None, map(os.environ.get, _ENDPOINT_VARIABLES)), None)


@cache
def _get_client(endpoint: str | None) -> Any:
    config = Config(max_pool_connections=MAX_CONCURRENT_REQUESTS**2)  # pools can nest, and connections open on demand
    client = boto3.session.Session().client("s3", endpoint_url=endpoint, config=config)
    client.meta.events.register("needs-retry.s3.PutObject", _get_conflict_retry_delay)
    return client


def _get_conflict_retry_delay(response: Any, attempts: int, **_: Any) -> float | None:
    """Return the seconds to wait, or None for no retry. S3 responds to concurrent conditional PUTs with 409."""
    is_conflict = response and response[0].status_code == 409
    return 0.2 * attempts if is_conflict and attempts < _MAX_CONFLICT_ATTEMPTS else None


@contextmanager
def _translate_errors(uri: str) -> Iterator[None]:
    try:
        yield
    except ClientError as error:
        code = error.response["Error"].get("Code")
        message = error.response["Error"].get("Message")
        if code in ("404", "NoSuchKey"):
            raise FileNotFoundError(f"No such file: {uri}") from error
        if code == "PreconditionFailed":
            raise FileExistsError(uri) from error
        if code in ("403", "AccessDenied"):
            raise AccessDeniedError(f"{uri}: {message} ({code})") from error
        error_type = InputError if code in _INPUT_ERROR_CODES else LexloomError
        raise error_type(f"{uri}: {message} ({code})") from error
    except (NoCredentialsError, ParamValidationError) as error:
        raise InputError(f"{uri}: {' '.join(str(error).split())}") from error
    except (BotoCoreError, S3UploadFailedError) as error:
        raise LexloomError(f"{uri}: {error}") from error


class _ObjectReader(smart_open.s3.Reader):  # type: ignore[misc]
    """Raises LexloomError for a failed request. A parser would mistake smart_open's OSError for a corrupt file."""

    def __init__(self, uri: str, client: Any, bucket: str, key: str) -> None:
        self._uri = uri
        super().__init__(bucket, key, client=client)

    def read(self, size: int | None = -1) -> bytes:
        with self._translate_stream_errors():
            return super().read(size)

    def readline(self, limit: int | None = -1) -> bytes:
        with self._translate_stream_errors():
            return super().readline(limit)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        with self._translate_stream_errors():
            return super().seek(offset, whence)

    @contextmanager
    def _translate_stream_errors(self) -> Iterator[None]:
        with _translate_errors(self._uri):
            try:
                yield
            except OSError as error:
                raise getattr(error, "backend_error", None) or LexloomError(f"{self._uri}: {error}") from None


class S3Location(Location):
    def open(self) -> BinaryIO:
        with self._open_request() as (client, bucket, key):
            return cast(BinaryIO, _ObjectReader(self.uri, client, bucket, key))

    def get_stat(self) -> FileStat | None:
        try:
            with self._open_request() as (client, bucket, key):
                head = client.head_object(Bucket=bucket, Key=key) if key else None
        except FileNotFoundError:
            return None
        return head and FileStat(head["ContentLength"], head["ETag"])

    def is_directory(self) -> bool:
        with self._open_request() as (client, bucket, key):
            return "Contents" in client.list_objects_v2(Bucket=bucket, Prefix=key and f"{key}/", MaxKeys=1)

    def walk(self, should_enter: Callable[[str], bool]) -> Iterator[tuple[str, FileStat]]:
        with self._open_request() as (client, bucket, key):
            prefix = f"{key}/" if key else ""
            for page in client.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix):
                for entry in page.get("Contents", ()):
                    name = entry["Key"].removeprefix(prefix)
                    *directory_names, file_name = name.split("/")
                    parent_paths = accumulate(directory_names, "{}/{}".format)
                    if file_name and all(map(should_enter, parent_paths)):
                        yield name, FileStat(entry["Size"], entry["ETag"])

    def write(self, data: BytesLike) -> None:
        with self._open_request(is_write=True) as (client, bucket, key):
            if memoryview(data).nbytes < _MULTIPART_THRESHOLD_BYTES:
                client.put_object(Bucket=bucket, Key=key, Body=bytes(data))
            else:
                config = TransferConfig(_MULTIPART_THRESHOLD_BYTES, multipart_chunksize=_PART_BYTES)
                client.upload_fileobj(io.BytesIO(data), bucket, key, Config=config)

    def create_if_absent(self, data: bytes) -> bool:
        try:
            with self._open_request(is_write=True) as (client, bucket, key):
                client.put_object(Bucket=bucket, Key=key, Body=data, IfNoneMatch="*")
        except FileExistsError:
            return False
        return True

    def move_from(self, path: Path) -> None:
        with self._open_request(is_write=True) as (client, bucket, key):
            client.upload_file(str(path), bucket, key)
        path.unlink()

    def copy_from(self, source: Self) -> None:
        source_bucket, _, source_key = source.uri.removeprefix("s3://").partition("/")
        with self._open_request(is_write=True) as (client, bucket, key):
            client.copy_object(CopySource={"Bucket": source_bucket, "Key": source_key}, Bucket=bucket, Key=key)

    def remove(self) -> None:
        with self._open_request(is_write=True) as (client, bucket, key):
            client.delete_object(Bucket=bucket, Key=key)

    def remove_tree(self) -> None:
        names = [name for name, _ in self.walk(lambda directory: True)]
        map_requests(lambda name: (self / name).remove(), names)

    @contextmanager
    def _open_request(self, *, is_write: bool = False) -> Iterator[tuple[Any, str, str]]:
        """Yield the client, bucket and key, and translate the errors of the requests in the block."""
        if is_write:
            check_leases()
        bucket, _, key = self.uri.removeprefix("s3://").partition("/")
        with _translate_errors(self.uri):
            with _CLIENT_LOCK:
                client = _get_client(get_endpoint())
            yield client, bucket, key
