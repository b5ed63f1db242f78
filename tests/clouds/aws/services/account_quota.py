"""The one quota that does not start at zero. Modules load by name, so this one is asked before `quotas`."""

from ..call import Call, handles
from ..models import Json


@handles("service-quotas:GetServiceQuota")
def account_quota(call: Call) -> Json | None:
    if (call.params["ServiceCode"], call.params["QuotaCode"]) != ("organizations", "L-E619E033"):
        return None
    return {"Quota": call.params | {"Adjustable": True, "Value": call.settings.max_accounts}}
