//! Lends AWS accounts.

mod config;

use async_trait::async_trait;
use jiff::civil::Date;
use sandlot_core::{Invalid, Lease, cloud::*, report::*};
use secrecy::SecretString;

pub use config::{Config, ModelPrice};

pub struct AwsCloud {
    profile: Profile,
}

impl AwsCloud {
    pub async fn new(config: Config, _context: Context) -> Result<Self, Invalid> {
        let config = config.checked()?;
        Ok(Self {
            profile: Profile {
                name: "aws".into(),
                label: "AWS".into(),
                noun: "account".into(),
                pool_size: config.pool_size,
                max_sandboxes: config.max_accounts,
                max_per_team: config.max_per_team,
                reuse: Some(Reuse { settle: config.settle, history: config.history }),
                billing_interval: config.billing_interval,
                fingerprint: String::new(),
            },
        })
    }
}

#[async_trait]
impl Cloud for AwsCloud {
    fn profile(&self) -> &Profile {
        &self.profile
    }
    fn shelf(&self, template: &str) -> String {
        template.into()
    }
    fn guardrails(&self, _template: &str) -> Guardrails {
        Guardrails::default()
    }
    fn explain(&self, _template: &str, _question: &str) -> Option<Explanation> {
        None
    }
    fn snippets(&self, _lease: &Lease) -> Vec<Snippet> {
        Vec::new()
    }
    async fn set_up(&self) -> Result<Progress<Repairs>> {
        Err(CloudError::Refused("the AWS driver is not built yet".into()))
    }

    async fn create(&self, _site: &Site) -> Result<Progress<String>> {
        Err(CloudError::Refused("the AWS driver is not built yet".into()))
    }

    async fn prepare(&self, _site: &Site) -> Result<Progress<Repairs>> {
        Err(CloudError::Refused("the AWS driver is not built yet".into()))
    }

    async fn lend(&self, _site: &Site, _loan: &Loan) -> Result<Progress<Handover>> {
        Err(CloudError::Refused("the AWS driver is not built yet".into()))
    }

    async fn amend(&self, _site: &Site, _loan: &Loan) -> Result<Repairs> {
        Err(CloudError::Refused("the AWS driver is not built yet".into()))
    }

    async fn credentials(&self, _site: &Site, _loan: &Loan, _visitor: &Visitor) -> Result<Credentials> {
        Err(CloudError::Refused("the AWS driver is not built yet".into()))
    }

    async fn console(&self, _site: &Site, _loan: &Loan, _visitor: &Visitor) -> Result<SecretString> {
        Err(CloudError::Refused("the AWS driver is not built yet".into()))
    }

    async fn inventory(&self, _site: &Site) -> Result<Inventory> {
        Err(CloudError::Refused("the AWS driver is not built yet".into()))
    }

    async fn meter(&self, _site: &Site, _loan: &Loan) -> Result<Reading> {
        Err(CloudError::Refused("the AWS driver is not built yet".into()))
    }

    async fn bills(&self, _sandbox_ids: &[String], _since: Date) -> Result<Vec<Bill>> {
        Err(CloudError::Refused("the AWS driver is not built yet".into()))
    }

    async fn shut_out(&self, _site: &Site, _loan: &Loan) -> Result<()> {
        Err(CloudError::Refused("the AWS driver is not built yet".into()))
    }

    async fn stop(&self, _site: &Site, _loan: &Loan) -> Result<Vec<Finding>> {
        Err(CloudError::Refused("the AWS driver is not built yet".into()))
    }

    async fn thaw(&self, _site: &Site, _loan: &Loan) -> Result<Progress<()>> {
        Err(CloudError::Refused("the AWS driver is not built yet".into()))
    }

    async fn wipe(&self, _site: &Site, _lease: Option<&Lease>, _found: Tally) -> Result<WipeReport> {
        Err(CloudError::Refused("the AWS driver is not built yet".into()))
    }

    async fn hold(&self, _site: &Site, _held: bool) -> Result<()> {
        Err(CloudError::Refused("the AWS driver is not built yet".into()))
    }

    async fn close(&self, _site: &Site) -> Result<Progress<()>> {
        Err(CloudError::Refused("the AWS driver is not built yet".into()))
    }
}
