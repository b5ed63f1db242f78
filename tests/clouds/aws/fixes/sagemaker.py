"""SageMaker: jobs that run until they are stopped, Studio, and the deletes that moto lacks."""

from datetime import UTC, datetime
from typing import Any

from ..backend import from_moto, moto_backend
from ..call import Call, Refusal, handles
from ..models import Json
from ..shelves import shelf


def runs_until_stopped(noun: str, stem: str) -> None:
    """moto completes a job the moment that it is made."""

    def jobs(call: Call) -> dict[str, Any]:
        return getattr(moto_backend(call), f"{stem}s")  # type: ignore[no-any-return]

    def job(call: Call) -> Any:
        if (found := jobs(call).get(call.params[f"{noun}Name"])) is None:
            raise Refusal("ResourceNotFound")
        return found

    @handles(f"sagemaker:Create{noun}")
    def create(call: Call) -> Json:
        made = from_moto(call)
        setattr(job(call), f"{stem}_status", "InProgress")
        return made

    @handles(f"sagemaker:Stop{noun}")
    def stop(call: Call) -> Json:
        if getattr(job(call), f"{stem}_status") != "InProgress":
            raise Refusal("ValidationException", "The request was rejected because the job is not in progress.")
        setattr(job(call), f"{stem}_status", "Stopped")
        return {}

    @handles(f"sagemaker:Delete{noun}")
    def delete(call: Call) -> Json:
        if getattr(job(call), f"{stem}_status") == "InProgress":
            raise Refusal("ResourceInUse", "Only a job that has ended can be deleted.")
        del jobs(call)[call.params[f"{noun}Name"]]
        return {}


runs_until_stopped("TrainingJob", "training_job")
runs_until_stopped("ProcessingJob", "processing_job")
runs_until_stopped("TransformJob", "transform_job")
runs_until_stopped("HyperParameterTuningJob", "hyper_parameter_tuning_job")


def in_domain(call: Call, kind: str, domain: str | None) -> list[Json]:
    return [item for item in shelf(call, kind).values() if domain in (None, item["DomainId"])]


def studio_key(params: Json) -> str:
    return str([params.get(name) for name in ("DomainId", "UserProfileName", "SpaceName", "AppType", "AppName")])


def dependants(call: Call, noun: str) -> list[Json]:
    """What has to be deleted before the thing that the call names."""
    live = {
        kind: [item for item in in_domain(call, kind, call.params["DomainId"]) if item["Status"] != "Deleted"]
        for kind in ("App", "Space", "UserProfile")
    }
    if noun == "Domain":
        return [item for items in live.values() for item in items]
    name = call.params[f"{noun}Name"]
    owned = [space for space in live["Space"] if space.get("OwnershipSettings", {}).get("OwnerUserProfileName") == name]
    apps = [app for app in live["App"] if noun != "App" and app.get(f"{noun}Name") == name]
    return apps + (owned if noun == "UserProfile" else [])


def part_of_studio(noun: str) -> None:
    @handles(f"sagemaker:Create{noun}")
    def create(call: Call) -> Json:
        items, key = shelf(call, noun), studio_key(call.params)
        if key in items and items[key]["Status"] != "Deleted":
            raise Refusal("ResourceInUse", f"{noun} already exists.")
        items[key] = call.params | {"Status": "InService", "CreationTime": datetime.now(UTC)}
        return {}

    @handles(f"sagemaker:List{noun}s")
    def listing(call: Call) -> Json:
        return {f"{noun}s": in_domain(call, noun, call.params.get("DomainIdEquals"))}

    @handles(f"sagemaker:Delete{noun}")
    def delete(call: Call) -> Json:
        items, key = shelf(call, noun), studio_key(call.params)
        if key not in items:
            raise Refusal("ResourceNotFound")
        if dependants(call, noun):
            raise Refusal("ResourceInUse", f"Unable to delete {noun} because other resources are associated with it.")
        if noun == "App":  # stays listed for a day
            items[key]["Status"] = "Deleted"
        else:
            del items[key]
        return {}


for part in ("UserProfile", "Space", "App"):
    part_of_studio(part)


@handles("sagemaker:DeleteDomain")
def domains_go_last(call: Call) -> None:
    if dependants(call, "Domain"):
        raise Refusal("ResourceInUse", "Unable to delete Domain because other resources are associated with it.")


@handles("sagemaker:DeleteEndpoint")
def scaling_goes_with_its_endpoint(call: Call) -> None:
    scaling, prefix = moto_backend(call, "application-autoscaling"), f"endpoint/{call.params['EndpointName']}/"
    for items in (scaling.policies, *scaling.targets.values()):
        for key in [key for key, item in items.items() if item.resource_id.startswith(prefix)]:
            del items[key]


@handles("sagemaker:ListFeatureGroups")
def list_feature_groups(call: Call) -> Json:
    return {"FeatureGroupSummaries": [group.describe() for group in moto_backend(call).feature_groups.values()]}


def forget(items: dict[str, Any], attribute: str, value: str) -> Json:
    """moto keeps some things under both their name and their ARN."""
    for key in [key for key, item in items.items() if getattr(item, attribute) == value]:
        del items[key]
    return {}


@handles("sagemaker:DeleteFeatureGroup")
def delete_feature_group(call: Call) -> Json:
    return forget(moto_backend(call).feature_groups, "feature_group_name", call.params["FeatureGroupName"])


@handles("sagemaker:DeleteModelPackage")
def delete_model_package(call: Call) -> Json:
    return forget(moto_backend(call).model_packages, "arn", call.params["ModelPackageName"])


@handles("sagemaker:DeleteModelPackageGroup")
def delete_model_package_group(call: Call) -> Json:
    name, backend = call.params["ModelPackageGroupName"], moto_backend(call)
    if any(package.model_package_group_name == name for package in backend.model_packages.values()):
        raise Refusal("ValidationException", f"Model Package Group {name} still contains Model Packages.")
    return forget(backend.model_package_groups, "model_package_group_name", name)


@handles("sagemaker:ListNotebookInstanceLifecycleConfigs")
def list_lifecycle_configs(call: Call) -> Json:
    configs = moto_backend(call).notebook_instance_lifecycle_configurations
    return {"NotebookInstanceLifecycleConfigs": [{"NotebookInstanceLifecycleConfigName": name} for name in configs]}
