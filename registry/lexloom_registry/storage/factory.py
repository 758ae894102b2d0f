"""Creates the location for a path or URI."""

import os
from pathlib import Path

from lexloom.errors import InputError
from lexloom_registry.storage.location import LocalLocation, Location


def parse_location(path_or_uri: str | os.PathLike[str], base: Path = Path()) -> Location:
    """Return the location of a path, a file:// URI or an s3:// URI. A relative path is resolved against `base`."""
    text = os.fspath(path_or_uri)
    scheme, separator, remainder = text.partition("://")
    if not separator:
        return LocalLocation(os.path.abspath(base / os.path.expanduser(text)))
    if scheme == "file":
        from urllib.request import url2pathname

        return parse_location(url2pathname(remainder))
    if scheme in ("s3", "s3a"):
        bucket = remainder.partition("/")[0]
        if "@" in bucket or ":" in bucket:
            raise InputError(
                "An s3:// URI cannot contain credentials or a port. Use the AWS settings, such as AWS_ENDPOINT_URL."
            )
        from lexloom_registry.storage.s3 import S3Location

        return S3Location(f"s3://{remainder.rstrip('/')}")
    raise InputError(f"Lexloom supports local paths and s3:// URIs, not {scheme}://.")
