"""Content delivery, firewalls, certificates and DNS resolvers."""

from harness.aws import Account
from harness.messes import balancer, group, network

from . import made, mess

SERVICES = ["cloudfront", "wafv2", "acm", "acm-pca", "network-firewall", "route53resolver"]
METRICS = {"VisibilityConfig": {"SampledRequestsEnabled": False, "CloudWatchMetricsEnabled": False, "MetricName": "x"}}


def web_firewall(aws: Account, scope: str) -> str:
    waf, prefix = aws("wafv2"), "wafv2.cloudfront_" if scope == "CLOUDFRONT" else "wafv2."
    named = {"Name": aws.name("waf"), "Scope": scope}
    waf.create_ip_set(IPAddressVersion="IPV4", Addresses=["198.51.100.0/24"], **named)
    waf.create_regex_pattern_set(RegularExpressionList=[{"RegexString": "bot"}], **named)
    waf.create_rule_group(Capacity=10, **METRICS, **named)
    acl = waf.create_web_acl(DefaultAction={"Allow": {}}, **METRICS, **named)["Summary"]["ARN"]
    for kind, operation, items in (
        ("ip_set", "list_ip_sets", "IPSets"),
        ("pattern_set", "list_regex_pattern_sets", "RegexPatternSets"),
        ("rule_group", "list_rule_groups", "RuleGroups"),
        ("web_acl", "list_web_acls", "WebACLs"),
    ):
        made(aws, prefix + kind, named["Name"], operation, f"{items}[].Name", Scope=scope)
    return str(acl)


def certificate(aws: Account, **options: str) -> str:
    arn = aws("acm").request_certificate(DomainName=aws.name("www") + ".example", **options)["CertificateArn"]
    every_key = {"keyTypes": ["RSA_2048", "EC_prime256v1"]}
    arns = "CertificateSummaryList[].CertificateArn"
    return made(aws, "acm.certificate", arn, "list_certificates", arns, Includes=every_key)


@mess
def web_site(aws: Account) -> None:
    front, name = aws("cloudfront"), aws.name("site")
    signing = {"SigningProtocol": "sigv4", "SigningBehavior": "always", "OriginAccessControlOriginType": "s3"}
    access = front.create_origin_access_control(OriginAccessControlConfig={"Name": name, **signing})
    access = access["OriginAccessControl"]["Id"]
    front.create_key_value_store(Name=name)
    front.create_function(Name=name, FunctionConfig={"Comment": "x", "Runtime": "cloudfront-js-2.0"}, FunctionCode=b"x")
    key = front.create_public_key(PublicKeyConfig={"CallerReference": name, "Name": name, "EncodedKey": "x"})
    keys = front.create_key_group(KeyGroupConfig={"Name": name, "Items": [key["PublicKey"]["Id"]]})["KeyGroup"]["Id"]
    origin = {"Id": "files", "DomainName": "files.s3.amazonaws.com", "OriginAccessControlId": access}
    distribution = front.create_distribution(
        DistributionConfig={
            "CallerReference": name,
            "Comment": "<&>",
            "Enabled": True,
            "Origins": {"Quantity": 1, "Items": [origin | {"S3OriginConfig": {"OriginAccessIdentity": ""}}]},
            "DefaultCacheBehavior": {"TargetOriginId": "files", "ViewerProtocolPolicy": "https-only"},
            "WebACLId": web_firewall(aws, "CLOUDFRONT"),
            "ViewerCertificate": {"ACMCertificateArn": certificate(aws), "SSLSupportMethod": "sni-only"},
        }
    )["Distribution"]["Id"]
    for kind, value, member in (
        ("distribution", distribution, "Id"),
        ("origin_access_control", access, "Id"),
        ("key_value_store", name, "Name"),
        ("function", name, "Name"),
        ("public_key", name, "Name"),
        ("key_group", keys, "KeyGroup.Id"),
    ):
        made(aws, f"cloudfront.{kind}", value, f"list_{kind}s", f"{kind.title().replace('_', '')}List.Items[].{member}")


@mess
def guarded_balancer(aws: Account) -> None:
    aws("wafv2").associate_web_acl(WebACLArn=web_firewall(aws, "REGIONAL"), ResourceArn=balancer(aws, *network(aws)))
    certificate(aws, KeyAlgorithm="EC_prime256v1")


@mess
def certificate_authority(aws: Account) -> None:
    keys = {"KeyAlgorithm": "RSA_2048", "SigningAlgorithm": "SHA256WITHRSA", "Subject": {"CommonName": "team"}}
    arn = aws("acm-pca").create_certificate_authority(
        CertificateAuthorityConfiguration=keys, CertificateAuthorityType="ROOT"
    )["CertificateAuthorityArn"]
    aws("acm-pca").update_certificate_authority(CertificateAuthorityArn=arn, Status="ACTIVE")
    live = "CertificateAuthorities[?Status!='DELETED'].Arn"
    made(aws, "acm-pca.authority", arn, "list_certificate_authorities", live)


@mess
def protected_firewall_that_logs(aws: Account) -> None:
    firewall, name, (vpc, subnets) = aws("network-firewall"), aws.name("wall"), network(aws)
    arn = firewall.create_firewall(
        FirewallName=name,
        FirewallPolicyArn=f"arn:aws:network-firewall:{aws.region}:{aws.id}:firewall-policy/{name}",
        VpcId=vpc,
        SubnetMappings=[{"SubnetId": subnets[0]}],
        DeleteProtection=True,
    )["Firewall"]["FirewallArn"]
    logs = [
        {"LogType": kind, "LogDestinationType": "S3", "LogDestination": {"bucketName": "logs"}}
        for kind in ("ALERT", "FLOW")
    ]
    for count in (1, 2):
        firewall.update_logging_configuration(
            FirewallArn=arn, LoggingConfiguration={"LogDestinationConfigs": logs[:count]}
        )
    made(aws, "network-firewall.firewall", arn, "list_firewalls", "Firewalls[].FirewallArn")


@mess
def forwarded_and_logged_queries(aws: Account) -> None:
    resolver, name, (vpc, subnets) = aws("route53resolver"), aws.name("dns"), network(aws)
    named = {"Name": name, "CreatorRequestId": name}
    endpoint = resolver.create_resolver_endpoint(
        Direction="OUTBOUND",
        SecurityGroupIds=[group(aws, vpc)],
        IpAddresses=[{"SubnetId": subnet} for subnet in subnets],
        **named,
    )["ResolverEndpoint"]["Id"]
    rule = resolver.create_resolver_rule(
        RuleType="FORWARD",
        DomainName="office.example",
        TargetIps=[{"Ip": "10.0.0.53", "Port": 53}],
        ResolverEndpointId=endpoint,
        **named,
    )["ResolverRule"]["Id"]
    applied = resolver.associate_resolver_rule(ResolverRuleId=rule, VPCId=vpc)["ResolverRuleAssociation"]["Id"]
    log = resolver.create_resolver_query_log_config(DestinationArn="arn:aws:s3:::queries", **named)
    log = log["ResolverQueryLogConfig"]["Id"]
    logged = resolver.associate_resolver_query_log_config(ResolverQueryLogConfigId=log, ResourceId=vpc)
    for kind, value, noun in (
        ("endpoint", endpoint, "endpoints"),
        ("rule", rule, "rules"),
        ("rule_association", applied, "rule_associations"),
        ("query_log", log, "query_log_configs"),
        ("query_log_association", logged["ResolverQueryLogConfigAssociation"]["Id"], "query_log_config_associations"),
    ):
        ids = f"Resolver{noun.title().replace('_', '')}[].Id"
        made(aws, f"route53resolver.{kind}", value, f"list_resolver_{noun}", ids)
