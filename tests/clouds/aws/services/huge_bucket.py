"""A bucket of millions of versions, at one byte each, where moto would need gigabytes and hours.

Version N is of the key "logs/N÷2", and every tenth is a delete marker.
"""

import re

from werkzeug.wrappers import Response

from ..call import Call, Refusal, command, handles

PAGE = 1000
NAMESPACE = 'xmlns="http://s3.amazonaws.com/doc/2006-03-01/"'

buckets: dict[str, bytearray] = {}  # by name: 1 for each version that is still there


@command
def grow_bucket(bucket: str, versions: int) -> None:
    buckets[bucket] = bytearray([1]) * versions


def key(version: int) -> str:
    return f"logs/{version // 2:012}"


def entry(version: int) -> str:
    tag, size = ("Version", "<Size>1</Size>") if version % 10 else ("DeleteMarker", "")
    return (
        f"<{tag}><Key>{key(version)}</Key><VersionId>v{version:031}</VersionId>"
        f"<IsLatest>{'false' if version % 2 else 'true'}</IsLatest>"
        f"<LastModified>2024-01-01T00:00:00.000Z</LastModified>{size}</{tag}>"
    )


@handles("s3:ListObjectVersions")
def list_versions(call: Call) -> Response | None:
    versions = buckets.get(call.labels["Bucket"])
    if versions is None:
        return None
    if call.params.keys() & {"Prefix", "Delimiter"}:
        raise Refusal("NotImplemented", "This bucket is listed only as a whole.", 501)
    found: list[int] = []
    at = versions.find(1, int(call.params.get("VersionIdMarker", "v-1")[1:]) + 1)
    while at >= 0 and len(found) < min(PAGE, call.params.get("MaxKeys", PAGE)):
        found.append(at)
        at = versions.find(1, at + 1)
    more = f"<IsTruncated>{'true' if at >= 0 else 'false'}</IsTruncated>"
    if at >= 0:
        more += f"<NextKeyMarker>{key(found[-1])}</NextKeyMarker>"
        more += f"<NextVersionIdMarker>v{found[-1]:031}</NextVersionIdMarker>"
    listing = f"<ListVersionsResult {NAMESPACE}>{more}{''.join(map(entry, found))}</ListVersionsResult>"
    return Response(listing, mimetype="application/xml")


@handles("s3:DeleteObjects")
def delete_versions(call: Call) -> Response | None:
    versions = buckets.get(call.labels["Bucket"])
    if versions is None:
        return None
    named = re.findall(rb"<VersionId>v(\d+)</VersionId>", call.request.get_data())
    if not 0 < len(named) <= PAGE:
        raise Refusal("MalformedXML", f"A request deletes 1 to {PAGE} versions.")
    for version in named:
        versions[int(version)] = 0
    return Response(f"<DeleteResult {NAMESPACE}/>", mimetype="application/xml")


@handles("s3:DeleteBucket")
def delete_bucket(call: Call) -> None:
    if 1 in buckets.get(call.labels["Bucket"], b""):
        raise Refusal("BucketNotEmpty", "You must delete all versions in the bucket.", 409)
