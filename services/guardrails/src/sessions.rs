//! Policies for the roles and sessions that sandlot hands out.

use jiff::Timestamp;
use serde_json::{Value, json};

/// The organization's policies are what limit a tenant, as they also bind the roles that the tenant makes.
pub const TENANT_MANAGED_POLICY: &str = "arn:aws:iam::aws:policy/AdministratorAccess";
pub const READER_MANAGED_POLICY: &str = "arn:aws:iam::aws:policy/ReadOnlyAccess";

/// A session policy that ends the session at `expiry`, whether or not sandlot is running then.
pub fn until(expiry: Timestamp) -> String {
    let allow = json!({"Effect": "Allow", "Action": "*", "Resource": "*"});
    document(&[allow, deny_when("DateGreaterThanEquals", "aws:CurrentTime", expiry)])
}

/// An inline policy that ends a role's live sessions.
pub fn revoke(issued_before: Timestamp) -> String {
    document(&[deny_when("DateLessThan", "aws:TokenIssueTime", issued_before)])
}

/// An inline policy with what [`READER_MANAGED_POLICY`] lacks for getting data out.
pub fn reader_policy() -> String {
    let actions =
        ["kms:Decrypt", "secretsmanager:GetSecretValue", "secretsmanager:BatchGetSecretValue", "ebs:Get*", "ebs:List*"];
    document(&[json!({"Effect": "Allow", "Action": actions, "Resource": "*"})])
}

fn deny_when(operator: &str, key: &str, time: Timestamp) -> Value {
    json!({"Effect": "Deny", "Action": "*", "Resource": "*", "Condition": {operator: {key: format!("{time:.0}")}}})
}

fn document(statements: &[Value]) -> String {
    json!({"Version": "2012-10-17", "Statement": statements}).to_string()
}
