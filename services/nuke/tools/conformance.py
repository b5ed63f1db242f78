"""Prints, for every call in the slices, a request as botocore sends it and a reply as botocore reads it.

The client's tests compare themselves with these. Values are random but seeded, and full of awkward characters.
"""

import base64
import contextlib
import datetime
import json
import os
import random
import re
from collections.abc import Iterable
from typing import Any
from unittest import mock

from botocore.config import Config
from botocore.credentials import Credentials
from botocore.parsers import create_parser
from botocore.utils import S3ExpressIdentityCache
from moto.core.serialize import get_serializer_class
from moto.core.utils import get_service_model
from slices import SAMPLE_ACCOUNT, protocol
from sources import SESSION, Table, calls_made, model

PIECES = ["Z9", "%2F", "<b>", *"a +&=/?#'\"\\é文😀*~:,"]
REGIONS = ["us-east-1", "eu-west-1", "ap-south-1"]
BUCKETS = ["plain-name", "dotted.name", "Old_Style"]
DIRECTORY_BUCKET = "fast--usw2-az1--x-s3"
DIRECTORY_CALLS = """AbortMultipartUpload CreateSession DeleteBucket DeleteBucketPolicy DeleteObject DeleteObjects
    ListMultipartUploads ListObjectsV2"""
# botocore computes, rewrites or routes by these. The catalog gives none of them.
LEFT_OUT = re.compile("Checksum|MD5|SSECustomer|PreSignedUrl|SourceRegion|^UserData$")


class Sent(Exception):
    """Stops a request on its way out."""


class Values:
    def __init__(self, seed: str, *, for_request: bool) -> None:
        self.dice = random.Random(seed)
        self.for_request = for_request

    def text(self, shape: Any) -> str:
        if shape.enum:
            return str(self.dice.choice(shape.enum))
        if shape.serialization.get("location") in ("header", "headers") or shape.serialization.get("hostLabel"):
            return f"token-{self.dice.randrange(99)}"
        return "".join(["x", *self.dice.choices(PIECES, k=4), "y"])

    def is_wanted(self, name: str, member: Any) -> bool:
        is_odd = member.serialization.get("jsonvalue") or member.serialization.get("location") == "statusCode"
        return not (is_odd or member.type_name == "blob" or LEFT_OUT.search(name))

    def of(self, shape: Any, depth: int = 0) -> Any:
        match shape.type_name:
            case "structure" if shape.is_document_type:
                return {"any": ["thing", 1]}
            case "structure":
                wanted = [(name, member) for name, member in shape.members.items() if self.is_wanted(name, member)]
                count = len(wanted) if depth == 0 else 1 if shape.is_tagged_union else max(0, 9 - 2 * depth)
                chosen = self.dice.sample(wanted, min(count, len(wanted)))
                return {name: self.of(member, depth + 1) for name, member in chosen}
            case "list":
                count = self.dice.randint(0 if self.for_request and depth > 1 else 1, 2)
                in_header = shape.serialization.get("location") == "header"
                return ["one"] if in_header else [self.of(shape.member, depth + 1) for _ in range(count)]
            case "map":
                return {self.text(shape.key): self.of(shape.value, depth + 1)}
            case "timestamp":
                return datetime.datetime.fromtimestamp(self.dice.randrange(10**9, 2 * 10**9), datetime.UTC)
            case "boolean":
                return self.dice.random() < 0.5
            case "integer" | "long":
                return self.dice.randrange(1, 2**31)
            case "float" | "double":
                return self.dice.randrange(1000) + 0.25
            case "blob":
                return b"bytes"
        return self.text(shape)


def plain(value: Any) -> str:
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return str(value.astimezone(datetime.UTC).strftime("%Y-%m-%dT%H:%M:%SZ"))


def request_of(client: Any, service: str, name: str, bucket: str | None = None) -> Table:
    operation, values = model(service).operation_model(name), Values(name, for_request=True)
    params = values.of(operation.input_shape) if operation.input_shape else {}
    for routed in operation.context_parameters:
        if routed.member_name in params and service not in ("s3", "s3control"):
            if routed.member_name in operation.input_shape.required_members:
                return {}
            del params[routed.member_name]
    bucket = bucket or values.dice.choice(BUCKETS)
    fixed = {"s3": {"Bucket": bucket}, "s3control": {"AccountId": SAMPLE_ACCOUNT, "Name": "name"}}
    params |= {key: value for key, value in fixed.get(service, {}).items() if key in params}
    if service == "route53":  # botocore cuts `/hostedzone/` from ids, as the catalog does
        params |= {key: "Z1" for key in params if key.endswith("Id")}
    if service == "s3control":
        params = {key: value for key, value in params.items() if key not in ("Bucket", "ResourceArn")}
    try:
        client._make_api_call(name, json.loads(json.dumps(params, default=plain)))
    except Sent as sent:
        request = sent.args[0]
    headers = {
        key.lower(): value if isinstance(value, str) else value.decode() for key, value in request.headers.items()
    }
    body = request.body.read() if hasattr(request.body, "read") else request.body or ""
    text = body if isinstance(body, str) else body.decode()
    return {
        "params": params,
        "request": {"method": request.method, "url": request.url, "headers": headers, "body": text},
    }


def reply_of(service: str, name: str) -> Table:
    """moto writes the reply, but only what botocore reads from it counts."""
    operation = model(service).operation_model(name)
    if not operation.output_shape or name == "GetBucketLocation":
        return {}
    result = Values(name, for_request=False).of(operation.output_shape)
    if (payload := operation.output_shape.serialization.get("payload")) and payload not in result:
        return {}
    writer = get_serializer_class(service, str(protocol(service)))
    written = writer(get_service_model(service).operation_model(name)).serialize(result)
    body, headers = written["body"] or "", {key.lower(): str(value) for key, value in written["headers"].items()}
    text = body if isinstance(body, str) else body.decode()
    raw = {"status_code": 200, "headers": written["headers"], "body": text.encode()}
    read = create_parser(protocol(service)).parse(raw, operation.output_shape)
    del read["ResponseMetadata"]
    return {"reply": {"headers": headers, "body": text}, "read": read}


def stop(request: Any, **_: Any) -> None:
    raise Sent(request)


def main() -> None:
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    os.environ.update(AWS_CONFIG_FILE=os.devnull, AWS_SHARED_CREDENTIALS_FILE=os.devnull)
    options: Table = {"parameter_validation": False, "request_checksum_calculation": "when_required"}
    config = Config(retries={"total_max_attempts": 1}, s3={"us_east_1_regional_endpoint": "regional"}, **options)

    def compare(service: str, region: str, calls: Iterable[str], bucket: str | None = None) -> None:
        client = SESSION.create_client(service, region, aws_access_key_id="A", aws_secret_access_key="S", config=config)
        client.meta.events.register("before-send", stop)
        with contextlib.closing(client):
            for name in sorted(calls):
                case = {"service": service, "call": name, "region": region} | reply_of(service, name)
                print(json.dumps(case | request_of(client, service, name, bucket), default=plain))

    for service, calls in sorted(calls_made().items()):
        compare(service, random.Random(service).choice(REGIONS), calls)
    with mock.patch.object(S3ExpressIdentityCache, "get_credentials", return_value=Credentials("A", "S", "session")):
        compare("s3", "us-west-2", DIRECTORY_CALLS.split(), DIRECTORY_BUCKET)


if __name__ == "__main__":
    main()
