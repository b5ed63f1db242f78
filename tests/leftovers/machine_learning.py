"""Notebooks, training, endpoints and language models."""

from harness.aws import Account
from harness.messes import network, role

from . import made, mess

SERVICES = ["sagemaker", "comprehend"]
IMAGE = "123456789012.dkr.ecr.us-east-1.amazonaws.com/model:1"
DATA = "s3://datasets/churn"
MACHINES = {"InstanceType": "ml.g5.xlarge", "InstanceCount": 2}
CLUSTER = MACHINES | {"VolumeSizeInGB": 30}
SOURCE = {"S3DataSource": {"S3DataType": "S3Prefix", "S3Uri": DATA}}


def create(aws: Account, kind: str, operation: str, parameter: str, listing: str, path: str, **settings: object) -> str:
    """Makes a SageMaker resource under a new name, which `path` finds in the listing."""
    name = aws.name(kind.replace("_", "-"))
    getattr(aws("sagemaker"), operation)(**{parameter: name}, **settings)
    return made(aws, f"sagemaker.{kind}", name, listing, path)


def plain(aws: Account, kind: str, noun: str, items: str, **settings: object) -> str:
    """`create`, where the calls are named after the type."""
    return create(aws, kind, f"create_{kind}", f"{noun}Name", f"list_{kind}s", f"{items}.{noun}Name", **settings)


@mess
def studio_with_notebooks(aws: Account) -> None:
    sagemaker, (vpc, subnets) = aws("sagemaker"), network(aws)
    users = {"ExecutionRole": role(aws)["Arn"]}
    name = aws.name("studio")
    sagemaker.create_domain(DomainName=name, AuthMode="IAM", DefaultUserSettings=users, VpcId=vpc, SubnetIds=subnets)
    domain = next(one["DomainId"] for one in sagemaker.list_domains()["Domains"] if one["DomainName"] == name)
    made(aws, "sagemaker.domain", domain, "list_domains", "Domains[].DomainId")
    user = plain(aws, "user_profile", "UserProfile", "UserProfiles[]", DomainId=domain)
    owner = {"OwnerUserProfileName": user}
    space = plain(aws, "space", "Space", "Spaces[]", DomainId=domain, OwnershipSettings=owner)
    live, size = "Apps[?Status != 'Deleted']", {"InstanceType": "ml.g5.xlarge"}
    plain(aws, "app", "App", live, DomainId=domain, SpaceName=space, AppType="JupyterLab", ResourceSpec=size)
    plain(aws, "app", "App", live, DomainId=domain, UserProfileName=user, AppType="JupyterServer")


@mess
def notebook_instance(aws: Account) -> str:
    config = create(
        aws,
        "notebook_lifecycle_config",
        "create_notebook_instance_lifecycle_config",
        "NotebookInstanceLifecycleConfigName",
        "list_notebook_instance_lifecycle_configs",
        "NotebookInstanceLifecycleConfigs[].NotebookInstanceLifecycleConfigName",
    )
    settings = {"InstanceType": "ml.t3.medium", "RoleArn": role(aws)["Arn"], "LifecycleConfigName": config}
    return plain(aws, "notebook_instance", "NotebookInstance", "NotebookInstances[]", **settings)


def model(aws: Account) -> str:
    runner = role(aws)["Arn"]
    return plain(aws, "model", "Model", "Models[]", ExecutionRoleArn=runner, PrimaryContainer={"Image": IMAGE})


@mess
def endpoint(aws: Account) -> str:
    variant = {"VariantName": "all", "ModelName": model(aws), "InstanceType": "ml.m5.large", "InitialInstanceCount": 2}
    config = plain(aws, "endpoint_config", "EndpointConfig", "EndpointConfigs[]", ProductionVariants=[variant])
    tags = [{"Key": "team", "Value": "search"}]
    return plain(aws, "endpoint", "Endpoint", "Endpoints[]", EndpointConfigName=config, Tags=tags)


@mess
def running_jobs(aws: Account) -> None:
    runner, limit, output = role(aws)["Arn"], {"MaxRuntimeInSeconds": 3600}, {"S3OutputPath": DATA}
    plain(
        aws,
        "training_job",
        "TrainingJob",
        "TrainingJobSummaries[]",
        RoleArn=runner,
        AlgorithmSpecification={"TrainingImage": IMAGE, "TrainingInputMode": "File"},
        OutputDataConfig=output,
        ResourceConfig=CLUSTER,
        StoppingCondition=limit,
    )
    plain(
        aws,
        "processing_job",
        "ProcessingJob",
        "ProcessingJobSummaries[]",
        RoleArn=runner,
        AppSpecification={"ImageUri": IMAGE},
        ProcessingResources={"ClusterConfig": CLUSTER},
    )
    plain(
        aws,
        "transform_job",
        "TransformJob",
        "TransformJobSummaries[?TransformJobStatus == 'InProgress']",
        ModelName=model(aws),
        TransformInput={"DataSource": SOURCE},
        TransformOutput=output,
        TransformResources=MACHINES,
    )
    plain(
        aws,
        "compilation_job",
        "CompilationJob",
        "CompilationJobSummaries[]",
        RoleArn=runner,
        InputConfig={"S3Uri": DATA, "Framework": "PYTORCH"},
        OutputConfig={"S3OutputLocation": DATA, "TargetDevice": "ml_c5"},
        StoppingCondition=limit,
    )
    create(
        aws,
        "tuning_job",
        "create_hyper_parameter_tuning_job",
        "HyperParameterTuningJobName",
        "list_hyper_parameter_tuning_jobs",
        "HyperParameterTuningJobSummaries[].HyperParameterTuningJobName",
        HyperParameterTuningJobConfig={"Strategy": "Random", "ResourceLimits": {"MaxParallelTrainingJobs": 2}},
    )
    create(
        aws,
        "auto_ml_job",
        "create_auto_ml_job_v2",
        "AutoMLJobName",
        "list_auto_ml_jobs",
        "AutoMLJobSummaries[?AutoMLJobStatus == 'InProgress'].AutoMLJobName",
        RoleArn=runner,
        AutoMLJobInputDataConfig=[{"DataSource": SOURCE}],
        OutputDataConfig=output,
        AutoMLProblemTypeConfig={
            "TabularJobConfig": {
                "TargetAttributeName": "churned",
                "ProblemType": "BinaryClassification",
                "CompletionCriteria": {"MaxCandidates": 5},
            }
        },
    )


@mess
def hyperpod(aws: Account) -> None:
    scripts = {"SourceS3Uri": "s3://sagemaker-scripts", "OnCreate": "start.sh"}
    workers = MACHINES | {"InstanceGroupName": "workers", "ExecutionRole": role(aws)["Arn"], "LifeCycleConfig": scripts}
    plain(aws, "cluster", "Cluster", "ClusterSummaries[]", InstanceGroups=[workers | {"ThreadsPerCore": 1}])


@mess
def registry_and_experiments(aws: Account) -> None:
    sagemaker, runner = aws("sagemaker"), role(aws)["Arn"]
    group = plain(aws, "model_package_group", "ModelPackageGroup", "ModelPackageGroupSummaryList[]")
    version = sagemaker.create_model_package(ModelPackageGroupName=group)["ModelPackageArn"]
    versions = ("list_model_packages", "ModelPackageSummaryList[].ModelPackageArn")
    made(aws, "sagemaker.model_package", version, *versions, ModelPackageType="Both")
    plain(aws, "model_card", "ModelCard", "ModelCardSummaries[]", Content="{}", ModelCardStatus="Draft")
    plain(aws, "pipeline", "Pipeline", "PipelineSummaries[]", RoleArn=runner, PipelineDefinition='{"Steps": []}')
    plain(
        aws,
        "feature_group",
        "FeatureGroup",
        "FeatureGroupSummaries[]",
        RecordIdentifierFeatureName="id",
        EventTimeFeatureName="at",
        FeatureDefinitions=[{"FeatureName": name, "FeatureType": "String"} for name in ("id", "at")],
        OfflineStoreConfig={"S3StorageConfig": {"S3Uri": DATA}},
        RoleArn=runner,
    )
    experiment = plain(aws, "experiment", "Experiment", "ExperimentSummaries[]")
    trial = plain(aws, "trial", "Trial", "TrialSummaries[]", ExperimentName=experiment)
    component = plain(aws, "trial_component", "TrialComponent", "TrialComponentSummaries[]")
    sagemaker.associate_trial_component(TrialName=trial, TrialComponentName=component)


@mess
def monitors(aws: Account) -> None:
    runner, truth = role(aws)["Arn"], {"GroundTruthS3Input": {"S3Uri": DATA}}
    watched = {"EndpointInput": {"EndpointName": "churn", "LocalPath": "/in"}}
    image = {"ImageUri": IMAGE}
    for kind, specification, source in [
        ("data_quality", image, watched),
        ("model_quality", image, watched | truth),
        ("model_bias", image | {"ConfigUri": DATA}, watched | truth),
        ("model_explainability", image | {"ConfigUri": DATA}, watched),
    ]:
        noun = kind.title().replace("_", "")
        settings = {
            f"{noun}AppSpecification": specification,
            f"{noun}JobInput": source,
            f"{noun}JobOutputConfig": {"MonitoringOutputs": [{"S3Output": {"S3Uri": DATA, "LocalPath": "/out"}}]},
        }
        create(
            aws,
            "monitoring_job_definition",
            f"create_{kind}_job_definition",
            "JobDefinitionName",
            f"list_{kind}_job_definitions",
            "JobDefinitionSummaries[].MonitoringJobDefinitionName",
            JobResources={"ClusterConfig": CLUSTER},
            RoleArn=runner,
            **settings,
        )


@mess
def text_models(aws: Account) -> None:
    comprehend, access = aws("comprehend"), {"DataAccessRoleArn": role(aws)["Arn"]}
    english, source = {"LanguageCode": "en"}, {"InputDataConfig": {"S3Uri": DATA}}

    def listed(kind: str, noun: str, reply: dict[str, str], items: str = "PropertiesList") -> str:
        return made(aws, f"comprehend.{kind}", reply[f"{noun}Arn"], f"list_{kind}s", f"{noun}{items}[].{noun}Arn")

    reply = comprehend.create_document_classifier(DocumentClassifierName="tickets", **access, **english, **source)
    classifier = listed("document_classifier", "DocumentClassifier", reply)
    reply = comprehend.create_endpoint(EndpointName="tickets", ModelArn=classifier, DesiredInferenceUnits=1)
    listed("endpoint", "Endpoint", reply)
    reply = comprehend.create_flywheel(FlywheelName="tickets", ActiveModelArn=classifier, DataLakeS3Uri=DATA, **access)
    listed("flywheel", "Flywheel", reply, "SummaryList")
    entities = {"EntityTypes": [{"Type": "PRODUCT"}]}
    reply = comprehend.create_entity_recognizer(RecognizerName="goods", InputDataConfig=entities, **access, **english)
    listed("entity_recognizer", "EntityRecognizer", reply)
    for kind, settings in {
        "dominant_language": {},
        "entities": english,
        "key_phrases": english,
        "pii_entities": english | {"Mode": "ONLY_OFFSETS"},
        "sentiment": english,
        "targeted_sentiment": english,
    }.items():
        start = getattr(comprehend, f"start_{kind}_detection_job")
        job = start(OutputDataConfig={"S3Uri": DATA}, **access, **source, **settings)["JobId"]
        running = f"{kind.title().replace('_', '')}DetectionJobPropertiesList[?JobStatus != 'STOPPED'].JobId"
        made(aws, "comprehend.detection_job", job, f"list_{kind}_detection_jobs", running)
