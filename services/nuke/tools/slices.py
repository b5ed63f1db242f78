"""Cuts from botocore's models just what the client needs for the calls that sandlot makes."""

import functools
import json
from collections import Counter
from pathlib import Path

import botocore
from botocore.endpoint_provider import EndpointProvider
from sources import LOADER, ROOT, SESSION, Table, calls_made, model, paging

PROTOCOLS = ("json", "rest-json", "rest-xml", "query", "ec2")
METADATA = ("apiVersion", "jsonVersion", "targetPrefix", "serviceId")
TRAITS = (
    "type", "location", "locationName", "queryName", "flattened", "xmlNamespace", "xmlAttribute", "payload",
    "timestampFormat", "idempotencyToken", "document", "resultWrapper", "shape",
)  # fmt: skip
SUPPLIED = ("default", "builtIn")
SAMPLE_ACCOUNT = "123456789012"


@functools.cache
def partition() -> Table:
    return dict(next(found for found in LOADER.load_data("partitions")["partitions"] if found["id"] == "aws"))


def all_regions() -> list[str]:
    return sorted(region for region in partition()["regions"] if region != "aws-global")


def signing_name(service: str) -> str:
    return str(model(service).signing_name)


def served_regions(service: str) -> list[str]:
    """Empty where botocore does not say."""
    return sorted(SESSION.get_available_regions(service))


def static_context(operation: Table) -> tuple[tuple[str, object], ...]:
    return tuple((key, value["value"]) for key, value in operation.get("staticContextParams", {}).items())


@functools.cache
def endpoint(service: str, context: tuple[tuple[str, object], ...] = ()) -> Table:
    """The endpoint rules, evaluated for every region: the usual answer, and the regions that differ."""
    rules = LOADER.load_service_model(service, "endpoint-rule-set-1")
    needed = [one for one in rules["parameters"].values() if one.get("required") and one.keys().isdisjoint(SUPPLIED)]
    if needed and not context:
        # Every call of such a service names its plane. The commonest stands for the service.
        operations = LOADER.load_service_model(service, "service-2")["operations"].values()
        context = Counter(map(static_context, operations)).most_common(1)[0][0]
    provider = EndpointProvider(rules, LOADER.load_data("partitions"))
    given = dict(context) | ({"AccountId": SAMPLE_ACCOUNT} if dict(context).get("RequiresAccountId") else {})
    answers = {}
    for region in all_regions():
        found = provider.resolve_endpoint(Region=region, **given)
        schemes = [scheme for scheme in found.properties.get("authSchemes", []) if scheme["name"] == "sigv4"]
        scheme = schemes[0] if schemes else {}
        url = found.url.replace(SAMPLE_ACCOUNT, "{account}")
        answers[region] = (url, scheme.get("signingRegion", region), scheme.get("signingName", signing_name(service)))

    def general(region: str) -> tuple[str, ...]:
        return tuple(part.replace(region, "{region}") for part in answers[region])

    usual = Counter(map(general, answers)).most_common(1)[0][0]
    other = {
        region: answer[0] for region, answer in answers.items() if answer[0] != usual[0].replace("{region}", region)
    }
    result: Table = {"url": usual[0], "signingName": usual[2]}
    return result | ({"home": usual[1]} if usual[1] != "{region}" else {}) | ({"urls": other} if other else {})


def is_placed(service: str) -> bool:
    return bool(served_regions(service)) or "home" in endpoint(service)


def traits(definition: Table) -> Table:
    kept = {name: definition[name] for name in TRAITS if name in definition}
    if isinstance(kept.get("xmlNamespace"), str):
        kept["xmlNamespace"] = {"uri": kept["xmlNamespace"]}
    return kept


def reference(member: Table, source: Table, shapes: Table) -> Table:
    """Adds what it refers to to `shapes`. A plain value is described in place, and is a string unless it says."""
    name = member["shape"]
    definition = source[name]
    if definition["type"] not in ("structure", "list", "map"):
        whole = traits(definition) | traits(member)
        return {key: value for key, value in whole.items() if key != "shape" and (key, value) != ("type", "string")}
    if name not in shapes:
        shape = shapes[name] = traits(definition)
        for part in ("member", "key", "value"):
            if part in definition:
                shape[part] = reference(definition[part], source, shapes)
        if fields := definition.get("members"):
            shape["members"] = [{"name": field} | reference(one, source, shapes) for field, one in fields.items()]
    return traits(member)


def operation(service: str, name: str, source: Table, shapes: Table) -> Table:
    definition, described = source["operations"][name], model(service).operation_model(name)
    cut: Table = {"method": definition["http"]["method"], "uri": definition["http"]["requestUri"]}
    for side in ("input", "output"):
        if side in definition:
            cut[side] = reference(definition[side], source["shapes"], shapes)
    context = static_context(definition)
    # A call on a bucket goes where that bucket is, which the client works out.
    if context and "{Bucket}" not in cut["uri"] and endpoint(service, context) != endpoint(service):
        cut["endpoint"] = endpoint(service, context)
    # S3 Control's rules already put the account in the host.
    if "endpoint" in definition and service != "s3control":
        cut["hostPrefix"] = definition["endpoint"]["hostPrefix"]
    if described.http_checksum_required or described.http_checksum.get("requestChecksumRequired"):
        cut["checksum"] = True
    if page := paging(service, described):
        cut["page"] = page
    return cut


def protocol(service: str) -> str | None:
    metadata = model(service).metadata
    return next((name for name in PROTOCOLS if name in metadata.get("protocols", [metadata["protocol"]])), None)


def render(service: str) -> str:
    """One operation or shape a line, so that a model update reads as a small diff."""
    source = LOADER.load_service_model(service, "service-2")
    shapes: Table = {}
    calls = sorted(calls_made()[service] & set(source["operations"]))
    operations = {name: operation(service, name, source, shapes) for name in calls}
    head = {
        "source": f"Generated from botocore {botocore.__version__}, copyright Amazon.com, Inc., Apache License 2.0",
        "protocol": protocol(service),
        **{key: source["metadata"][key] for key in METADATA if key in source["metadata"]},
        "queryCompatible": "awsQueryCompatible" in source["metadata"],
        "endpoint": endpoint(service),
        "regions": served_regions(service),
    }

    def lines(table: Table) -> str:
        return ",\n".join(f'"{key}":{json.dumps(value, separators=(",", ":"))}' for key, value in table.items())

    body = f'"operations":{{\n{lines(operations)}\n}},\n"shapes":{{\n{lines(dict(sorted(shapes.items())))}\n}}'
    return f"{{\n{lines(head)},\n{body}\n}}\n"


def path(service: str) -> Path:
    return ROOT / "models" / f"{service}.json"


def is_current(service: str) -> bool:
    return path(service).exists() and path(service).read_text() == render(service)
