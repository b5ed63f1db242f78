"""Who signed a request, and whether AWS would still accept their key."""

import base64
import hashlib
import hmac
import re
import secrets
import string
from urllib.parse import quote, unquote

from .backend import iam
from .call import Call, Principal, Refusal
from .directory import organizations, random_id
from .models import Json

AUTHORIZATION = re.compile(
    r"AWS4-HMAC-SHA256 Credential=(?P<key>[^/]+)/(?P<scope>\d{8}/(?P<region>[^/]+)/(?P<service>[^/]+)/aws4_request), ?"
    r"SignedHeaders=(?P<headers>[^,]+), ?Signature=(?P<signature>\w+)"
)

GLOBAL_HOMES = ("us-east-1", "us-west-2")  # global services live there, and AWS cannot disable them

principals: dict[str, Principal] = {}  # by access key


def issue(principal: Principal) -> Json:
    """Make credentials for a principal: temporary ones if it expires."""
    key = ("ASIA" if principal.expires else "AKIA") + random_id(16, string.ascii_uppercase)
    principal.secret = base64.b64encode(secrets.token_bytes(30)).decode()
    principal.token = base64.b64encode(secrets.token_bytes(90)).decode() if principal.expires else None
    principals[key] = principal
    return {"AccessKeyId": key, "SecretAccessKey": principal.secret, "SessionToken": principal.token}


def holder(key: str) -> Principal | None:
    """The principal behind a key that the stand-in issued, or behind an active key of an IAM user."""
    if key in principals:
        return principals[key]
    for account in organizations:
        for user in iam(account).users.values():
            for made in user.access_keys:
                if made.access_key_id == key and made.status == "Active":
                    return Principal(account, user.arn, user.id, made.secret_access_key)
    return None


def invalid_key(protocol: str, service: str) -> Refusal:
    if service == "s3":
        return Refusal("InvalidAccessKeyId", "The AWS Access Key Id you provided does not exist in our records.", 403)
    if protocol == "ec2":
        return Refusal("AuthFailure", "AWS was not able to validate the provided access credentials", 401)
    code = "InvalidClientTokenId" if protocol in ("query", "rest-xml") else "UnrecognizedClientException"
    return Refusal(code, "The security token included in the request is invalid.", 400 if protocol == "json" else 403)


def expired(call: Call) -> Refusal:
    if call.protocol == "ec2":
        return Refusal("RequestExpired", "Request has expired.")
    code = "ExpiredToken" if call.protocol in ("query", "rest-xml") else "ExpiredTokenException"
    status = 400 if call.protocol == "json" or call.service == "s3" else 403
    return Refusal(code, "The security token included in the request is expired", status)


def signature(call: Call, signed: re.Match[str]) -> str:
    def encode(text: str) -> str:
        return quote(unquote(text), safe="~")

    request, for_s3 = call.request, signed["service"].startswith("s3") and call.service in ("s3", "s3control")
    pairs = (pair.partition("=") for pair in request.query_string.decode().split("&") if pair)
    query = sorted((encode(name), encode(value.replace("+", " "))) for name, _, value in pairs)
    headers = (f"{name}:{' '.join(request.headers.get(name, '').split())}\n" for name in signed["headers"].split(";"))
    canonical = [
        request.method,
        request.raw_path if for_s3 else quote(request.raw_path, safe="/~"),
        "&".join(f"{name}={value}" for name, value in query),
        "".join(headers),
        signed["headers"],
        request.headers.get("x-amz-content-sha256") or hashlib.sha256(request.get_data()).hexdigest(),
    ]
    digest = hashlib.sha256("\n".join(canonical).encode()).hexdigest()
    text = "\n".join(("AWS4-HMAC-SHA256", request.headers.get("X-Amz-Date", ""), signed["scope"], digest))
    key = f"AWS4{call.principal.secret}".encode()
    for part in (*signed["scope"].split("/"), text):
        key = hmac.digest(key, part.encode(), "sha256")
    return key.hex()


def authenticate(call: Call, signed: re.Match[str]) -> None:
    principal = call.principal
    closed = organizations[call.account].members[call.account].state in ("CLOSED", "SUSPENDED")
    token = call.request.headers.get("X-Amz-Security-Token")
    if closed or token != principal.token or call.region not in (*call.settings.regions, *GLOBAL_HOMES):
        raise invalid_key(call.protocol, call.service)
    if principal.expires and principal.expires < call.received:
        raise expired(call)
    if signature(call, signed) != signed["signature"]:
        code = "InvalidSignatureException" if "json" in call.protocol else "SignatureDoesNotMatch"
        raise Refusal(code, "The request signature we calculated does not match the signature you provided.", 403)
