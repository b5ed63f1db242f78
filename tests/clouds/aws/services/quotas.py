"""Service Quotas. Every quota starts at zero, as a new account's GPU quotas do."""

import re
import time
from collections import defaultdict

from ..call import Call, Refusal, handles
from ..directory import random_id
from ..models import Json
from ..settings import later
from .paging import page

requests: dict[tuple[str, str], list[Json]] = defaultdict(list)  # by account and region


def codes(call: Call) -> Json:
    if not re.fullmatch(r"L-[0-9A-F]{8}", call.params["QuotaCode"]):
        raise Refusal("NoSuchResourceException", "The specified quota does not exist.")
    return {name: call.params[name] for name in ("ServiceCode", "QuotaCode")}


def history(call: Call, **wanted: str) -> list[Json]:
    wanted |= {name: call.params[name] for name in ("ServiceCode", "QuotaCode", "Status") if name in call.params}
    return [request for request in requests[call.account, call.region] if wanted.items() <= request.items()]


def value(call: Call) -> float:
    return float(max((request["DesiredValue"] for request in history(call, Status="APPROVED")), default=0))


@handles("service-quotas:GetServiceQuota", "service-quotas:GetAWSDefaultServiceQuota")
def get_quota(call: Call) -> Json:
    return {"Quota": codes(call) | {"Adjustable": True, "Value": 0 if "Default" in call.operation else value(call)}}


@handles("service-quotas:RequestServiceQuotaIncrease")
def request_increase(call: Call) -> Json:
    request: Json = codes(call) | {"Id": random_id(40), "Status": "PENDING", "Created": time.time()}
    request["DesiredValue"] = call.params["DesiredValue"]
    if history(call, Status="PENDING"):
        raise Refusal(
            "ResourceAlreadyExistsException", "Only one open service quota increase request is allowed per quota."
        )
    if request["DesiredValue"] <= value(call):
        raise Refusal("IllegalArgumentException", "You must provide a quota value greater than the current quota value")
    requests[call.account, call.region].append(request)
    later(call.settings.quota_seconds, lambda: request.update(Status="APPROVED"))
    return {"RequestedQuota": request}


@handles("service-quotas:GetRequestedServiceQuotaChange")
def get_request(call: Call) -> Json:
    for request in history(call, Id=call.params["RequestId"]):
        return {"RequestedQuota": request}
    raise Refusal("NoSuchResourceException", "The specified request does not exist.")


@handles(
    "service-quotas:ListRequestedServiceQuotaChangeHistory",
    "service-quotas:ListRequestedServiceQuotaChangeHistoryByQuota",
)
def list_requests(call: Call) -> Json:
    return page(call, "RequestedQuotas", history(call), 100)
