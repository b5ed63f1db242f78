"""The Price List API. It knows only the products that a test has given an organization."""

import json
from collections import defaultdict

from ..call import Call, Refusal, command, handles
from ..directory import organizations, random_id
from ..models import Json
from .paging import page

products: dict[tuple[str, str], list[Json]] = defaultdict(list)  # by organization and service code


@command
def add_product(organization: str, service_code: str, price: str, unit: str, attributes: dict[str, str]) -> None:
    sku = random_id(16).upper()
    term, family = f"{sku}.JRTCKXETXF", attributes.pop("productFamily", "")
    rate = {"unit": unit, "beginRange": "0", "endRange": "Inf", "pricePerUnit": {"USD": f"{float(price):.10f}"}}
    products[organization, service_code].append(
        {
            "serviceCode": service_code,
            "product": {"sku": sku, "productFamily": family, "attributes": attributes | {"servicecode": service_code}},
            "terms": {"OnDemand": {term: {"sku": sku, "priceDimensions": {f"{term}.6YS6EN2CT7": rate}}}},
        }
    )


def passes(product: Json, rule: Json) -> bool:
    fields: dict[str, str] = product["attributes"] | {"productFamily": product["productFamily"], "sku": product["sku"]}
    actual = {name.lower(): value.lower() for name, value in fields.items()}.get(rule["Field"].lower())
    wanted = str(rule["Value"]).lower()
    if rule["Type"] in ("ANY_OF", "NONE_OF"):
        return (actual in wanted.split(",")) is (rule["Type"] == "ANY_OF")
    return actual is not None and (wanted in actual if rule["Type"] == "CONTAINS" else wanted == actual)


@handles("pricing:GetProducts")
def get_products(call: Call) -> Json:
    if call.params.get("FormatVersion", "aws_v1") != "aws_v1":
        raise Refusal("InvalidParameterException", "FormatVersion must be aws_v1.")
    found = [
        json.dumps(item)
        for item in products[organizations[call.account].id, call.params["ServiceCode"]]
        if all(passes(item["product"], rule) for rule in call.params.get("Filters", []))
    ]
    return page(call, "PriceList", found, 100) | {"FormatVersion": "aws_v1"}
