"""S3."""

from moto.backends import get_backend

from ..backend import from_moto
from ..call import Call, Refusal, handles
from ..models import Json


@handles("s3:ListBuckets")
def any_parameter_brings_regions(call: Call) -> Json | None:
    if not call.params:
        return None
    listing, buckets = from_moto(call), get_backend("s3")[call.account]["aws"].buckets
    for bucket in listing.get("Buckets", []):
        bucket["BucketRegion"] = buckets[bucket["Name"]].region_name
    return listing


@handles("s3:DeleteObjects")
def batch_deletes_need_a_checksum(call: Call) -> None:
    if not any(name.lower().startswith(("content-md5", "x-amz-checksum-")) for name, _ in call.request.headers):
        raise Refusal("InvalidRequest", "Missing required header for this request: Content-Md5")
