"""Connects to LanceDB, with the S3 settings that Lexloom's other clients use."""

import lancedb

from lexloom.errors import InputError
from lexloom_registry.storage.location import LocalLocation, Location

# LanceDB finds and renews these credentials itself. A copy would expire during a long load.
_RENEWED_CREDENTIAL_METHODS = "iam-role", "container-role", "assume-role-with-web-identity"


def connect(location: Location) -> lancedb.DBConnection:
    if not isinstance(location, LocalLocation):
        return lancedb.connect(location.uri, storage_options=_get_s3_options())
    if location.get_stat():
        raise InputError(f"{location} is a file. A LanceDB database is a directory.")
    return lancedb.connect(location.path)


def _get_s3_options() -> dict[str, str]:
    """LanceDB reads no AWS profile, and without an endpoint or credentials it would contact AWS."""
    import boto3

    from lexloom_registry.storage.s3 import get_endpoint

    session = boto3.session.Session()
    if (credentials := session.get_credentials()) is None:
        raise InputError("Found no AWS credentials. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE.")
    options = {"aws_region": session.region_name}
    client = session.client("s3", endpoint_url=get_endpoint())
    if not (endpoint := client.meta.endpoint_url).endswith(".amazonaws.com"):
        allow_http = str(endpoint.startswith("http://")).lower()
        options = {"aws_endpoint": endpoint, "aws_region": client.meta.region_name, "allow_http": allow_http}
    if credentials.method not in _RENEWED_CREDENTIAL_METHODS:
        access_key, secret_key, token = credentials.get_frozen_credentials()[:3]
        options |= {"aws_access_key_id": access_key, "aws_secret_access_key": secret_key, "aws_session_token": token}
    return {name: value for name, value in options.items() if value}
