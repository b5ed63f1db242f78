"""IAM."""

import functools
import json
from typing import Any

from moto.iam import models


@functools.cache
def published_policies() -> dict[str, Any]:
    return dict(json.loads(models.aws_managed_policies_data))  # type: ignore[attr-defined]


def aws_policies(backend: Any) -> list[Any]:
    """moto parses megabytes of JSON for each account."""
    make = models.AWSManagedPolicy.from_data
    return [make(name, backend.account_id, backend.region_name, data) for name, data in published_policies().items()]


models.IAMBackend._init_aws_policies = aws_policies  # type: ignore[method-assign, assignment]
