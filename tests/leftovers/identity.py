"""Roles, users, keys and secrets."""

import datetime

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding

from harness.aws import Account
from harness.messes import ALLOW, TRUST
from leftovers import made, mess

SERVICES = ["iam", "kms", "secretsmanager"]


def certificate() -> str:
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name = x509.Name.from_rfc4514_string("CN=example.com")
    unsigned = x509.CertificateBuilder(name, name, key.public_key(), 1, now, now + datetime.timedelta(days=1))
    return unsigned.sign(key, hashes.SHA256()).public_bytes(Encoding.PEM).decode()


def policy(aws: Account) -> str:
    arn = aws("iam").create_policy(PolicyName=aws.name("policy"), PolicyDocument=ALLOW)["Policy"]["Arn"]
    aws("iam").create_policy_version(PolicyArn=arn, PolicyDocument=ALLOW, SetAsDefault=True)
    return made(aws, "iam.policy", arn, "list_policies", "Policies[].Arn", Scope="Local")


@mess
def role_in_a_profile(aws: Account) -> None:
    iam, name = aws("iam"), aws.name("app")
    iam.create_role(RoleName=name, Path="/team/", AssumeRolePolicyDocument=TRUST, PermissionsBoundary=policy(aws))
    iam.attach_role_policy(RoleName=name, PolicyArn=policy(aws))
    iam.put_role_policy(RoleName=name, PolicyName="read", PolicyDocument=ALLOW)
    iam.create_instance_profile(InstanceProfileName=name)
    iam.add_role_to_instance_profile(InstanceProfileName=name, RoleName=name)
    made(aws, "iam.role", name, "list_roles", "Roles[].RoleName")
    made(aws, "iam.instance_profile", name, "list_instance_profiles", "InstanceProfiles[].InstanceProfileName")


@mess
def user_with_every_credential(aws: Account) -> None:
    iam, name = aws("iam"), aws.name("user")
    iam.create_user(UserName=name)
    iam.create_group(GroupName=name)
    iam.add_user_to_group(UserName=name, GroupName=name)
    iam.put_group_policy(GroupName=name, PolicyName="read", PolicyDocument=ALLOW)
    iam.put_user_policy(UserName=name, PolicyName="read", PolicyDocument=ALLOW)
    iam.attach_user_policy(UserName=name, PolicyArn=policy(aws))
    iam.create_access_key(UserName=name)
    iam.create_login_profile(UserName=name, Password="not-a-secret")
    iam.upload_ssh_public_key(UserName=name, SSHPublicKeyBody="ssh-rsa AAAA")
    iam.upload_signing_certificate(UserName=name, CertificateBody=certificate())
    serial = iam.create_virtual_mfa_device(VirtualMFADeviceName=name)["VirtualMFADevice"]["SerialNumber"]
    iam.enable_mfa_device(
        UserName=name, SerialNumber=serial, AuthenticationCode1="123456", AuthenticationCode2="654321"
    )
    made(aws, "iam.user", name, "list_users", "Users[].UserName")
    made(aws, "iam.group", name, "list_groups", "Groups[].GroupName")
    made(aws, "iam.virtual_mfa_device", serial, "list_virtual_mfa_devices", "VirtualMFADevices[].SerialNumber")


@mess
def ways_back_in(aws: Account) -> None:
    iam = aws("iam")
    oidc = iam.create_open_id_connect_provider(Url="https://ci.example.com", ThumbprintList=["a" * 40])
    arn = oidc["OpenIDConnectProviderArn"]
    made(aws, "iam.oidc_provider", arn, "list_open_id_connect_providers", "OpenIDConnectProviderList[].Arn")
    arn = iam.create_saml_provider(Name="AWSSSO_lookalike", SAMLMetadataDocument="x" * 1000)["SAMLProviderArn"]
    made(aws, "iam.saml_provider", arn, "list_saml_providers", "SAMLProviderList[].Arn")


@mess
def server_certificate(aws: Account) -> None:
    aws("iam").upload_server_certificate(ServerCertificateName="site", CertificateBody=certificate(), PrivateKey="x")
    names = "ServerCertificateMetadataList[].ServerCertificateName"
    made(aws, "iam.server_certificate", "site", "list_server_certificates", names)


@mess
def account_settings(aws: Account) -> None:
    alias = aws.name("tenant")
    aws("iam").create_account_alias(AccountAlias=alias)
    made(aws, "iam.account_alias", alias, "list_account_aliases", "AccountAliases")
    aws("iam").update_account_password_policy(MinimumPasswordLength=99)
    length = "[to_string(PasswordPolicy.MinimumPasswordLength)]"
    made(aws, "iam.password_policy", "99", "get_account_password_policy", length)


@mess
def replicated_secret_under_a_key(aws: Account) -> None:
    key, alias = aws("kms").create_key()["KeyMetadata"]["KeyId"], "alias/" + aws.name("key")
    aws("kms").create_alias(AliasName=alias, TargetKeyId=key)
    made(aws, "kms.key", key, "describe_key", "[KeyMetadata][?KeyState!='PendingDeletion'].KeyId", KeyId=key)
    made(aws, "kms.alias", alias, "list_aliases", "Aliases[].AliasName")
    secrets = aws("secretsmanager")
    secrets.create_secret(Name="shared", SecretString="x", KmsKeyId=key, AddReplicaRegions=[{"Region": "eu-west-1"}])
    secrets.create_secret(Name="scheduled", SecretString="x")
    secrets.delete_secret(SecretId="scheduled")
    for name in ("shared", "scheduled"):
        made(aws, "secretsmanager.secret", name, "list_secrets", "SecretList[].Name", IncludePlannedDeletion=True)
