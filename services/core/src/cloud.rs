//! What sandlot needs of a cloud.
//!
//! The process may die at any `await`, and a call's future is dropped when its worker loses its claim. So every call
//! must be safe to repeat from any point, and must note its intent before a request whose reply could be lost. No call
//! sleeps for long: it returns [`Progress::Pending`] and is made again.

use std::{collections::BTreeSet, sync::Arc};

use async_trait::async_trait;
use jiff::{Timestamp, civil::Date};
use secrecy::SecretString;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{
    Email, Lease, Money, Span,
    report::{Explanation, Finding, Guardrails, Handover, Inventory, Resource, Running, Snippet, WipeReport},
};

/// The message is shown to people and stored, so it holds no secret.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum CloudError {
    /// Worth trying again soon.
    #[error("{0}")]
    Transient(String),
    /// The cloud's quota is used up. Requests wait, and the call is made again much later.
    #[error("{0}")]
    Quota(String),
    /// Will not pass until somebody changes something. Fails a lease that is being lent.
    #[error("{0}")]
    Refused(String),
    /// The cloud's record of the sandbox (tags, labels, place) disagrees with ours. Nothing was changed, and the
    /// sandbox is quarantined.
    #[error("{0}")]
    Mismatch(String),
}

pub type Result<T, E = CloudError> = std::result::Result<T, E>;

#[derive(Debug, Clone, PartialEq)]
pub enum Progress<T> {
    Done(T),
    /// `note` tells whoever is waiting what for.
    Pending {
        after: Span,
        note: String,
    },
}

impl<T> Progress<T> {
    pub fn pending(seconds: u32, note: impl Into<String>) -> Self {
        Self::Pending { after: Span::seconds(seconds), note: note.into() }
    }
}

/// A driver's durable memory. It is stored in the clear, so it holds no secret.
#[async_trait]
pub trait Notebook: Send + Sync {
    async fn read(&self, key: &str) -> Result<Option<Value>>;
    /// `Value::Null` erases. Fails once the worker has lost its claim.
    async fn write(&self, key: &str, value: Value) -> Result<()>;
    /// False once another worker may have taken over. Cheap: check it before each destructive request.
    fn is_held(&self) -> bool;
}

impl dyn Notebook {
    pub async fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let note = self.read(key).await?.map(serde_json::from_value).transpose();
        note.map_err(|error| CloudError::Refused(format!("the stored note {key} is unreadable: {error}")))
    }

    pub async fn put<T: Serialize + Sync>(&self, key: &str, value: &T) -> Result<()> {
        self.write(key, serde_json::json!(value)).await
    }
}

/// How a cloud's sandboxes are pooled and billed.
#[derive(Debug, Clone)]
pub struct Profile {
    /// As templates name it: `aws`.
    pub name: String,
    /// As people name it: `AWS`.
    pub label: String,
    /// `account` or `project`.
    pub noun: String,
    /// Unused sandboxes to keep ready on each shelf.
    pub pool_size: u32,
    pub max_sandboxes: u32,
    /// Defaults to half of `max_sandboxes` where there are several teams.
    pub max_per_team: Option<u32>,
    /// `None` where a wipe destroys the sandbox itself.
    pub reuse: Option<Reuse>,
    /// How often to read bills.
    pub billing_interval: Span,
    /// Changes whenever [`Cloud::set_up`] would set up something else. Nothing is lent until it has done so.
    pub fingerprint: String,
}

#[derive(Debug, Clone, Copy)]
pub struct Reuse {
    /// The wait between a wipe and the second one that catches what listings were late to show.
    pub settle: Span,
    /// How long a sandbox goes back only to the same team and tier.
    pub history: Span,
}

/// A sandbox, as a driver sees it.
#[derive(Clone)]
pub struct Site {
    /// sandlot's own name for it: ten lower-case letters and digits, stored before the sandbox is created.
    pub key: String,
    /// The account or project id. Empty until [`Cloud::create`] is done.
    pub id: String,
    pub shelf: String,
    /// Kept for as long as the sandbox, across leases.
    pub notes: Arc<dyn Notebook>,
}

/// A lease, with what the cloud should enforce for it.
#[derive(Debug, Clone)]
pub struct Loan {
    pub lease: Lease,
    /// Provisional while the lease is being lent, as its clock has not started. [`Cloud::amend`] brings the real one.
    pub expires_at: Timestamp,
    /// The people who may use the sandbox now, for clouds that grant access by name.
    pub people: BTreeSet<Email>,
    /// Those who were given access and have since left the team. Their live sessions must stop.
    pub barred: BTreeSet<String>,
}

#[derive(Debug, Clone)]
pub struct Visitor {
    /// An address, or the name of a CI job or agent. The cloud's audit trail should show it.
    pub name: String,
    /// The lease is frozen or in grace: give a session that can read data out and change nothing.
    pub read_only: bool,
}

pub struct Credentials {
    /// What the cloud's tools take, as JSON text. On AWS, the output of a `credential_process`.
    pub document: SecretString,
    pub expires_at: Timestamp,
}

/// One look at what a sandbox is spending.
#[derive(Debug, Clone, Default)]
pub struct Reading {
    pub running: Vec<Running>,
    /// All that was spent by use, such as model tokens, since the lease started.
    pub usage: Money,
    /// A listing failed, so what ran before is taken to be running still.
    pub partial: bool,
}

/// Billed spend, with credits and refunds left out.
#[derive(Debug, Clone, PartialEq)]
pub enum Bill {
    /// One sandbox's spend on one UTC day.
    Day { sandbox_id: String, day: Date, amount: Money },
    /// One lease's spend so far. These may repeat and come out of order.
    Total { lease_id: String, amount: Money },
}

/// An existing sandbox that an admin has offered for adoption.
#[derive(Debug, Clone, PartialEq, Serialize, utoipa::ToSchema)]
pub struct Candidate {
    pub id: String,
    pub name: String,
}

/// One of this installation's sandboxes, as the cloud's own record has it.
#[derive(Debug, Clone, PartialEq)]
pub struct Sighting {
    pub id: String,
    /// Its [`Site::key`], where the record shows it.
    pub key: Option<String>,
    /// The lease that its tags or labels name.
    pub lease: Option<String>,
    /// When they say that it expires. `None` where it has been wiped since.
    pub lent_until: Option<Timestamp>,
}

/// One line of `sandlot doctor`.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Check {
    /// What was checked, such as `service control policies`.
    pub subject: String,
    pub verdict: Verdict,
    /// What was found.
    pub detail: String,
    /// What to do about a warning or a failure.
    pub remedy: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Pass,
    /// sandlot runs, but something will be missed.
    Warn,
    Fail,
}

impl Check {
    pub fn pass(subject: impl Into<String>, detail: impl Into<String>) -> Self {
        Self { subject: subject.into(), verdict: Verdict::Pass, detail: detail.into(), remedy: None }
    }

    pub fn warn(subject: impl Into<String>, detail: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { verdict: Verdict::Warn, remedy: Some(remedy.into()), ..Self::pass(subject, detail) }
    }

    pub fn fail(subject: impl Into<String>, detail: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { verdict: Verdict::Fail, ..Self::warn(subject, detail, remedy) }
    }
}

/// Drift that was found and put right, a sentence each, for the audit log.
pub type Repairs = Vec<String>;

/// Takes what a wipe has found before any of it is deleted, so that the receipt survives a crash.
#[async_trait]
pub trait Tally: Send + Sync {
    /// Each call is a transaction, so give it many at once. After an error, the wipe must delete nothing more.
    async fn add(&self, found: Vec<Resource>) -> Result<()>;
}

#[async_trait]
pub trait Cloud: Send + Sync {
    fn profile(&self) -> &Profile;

    /// A sandbox prepared for one shelf fits every template on that shelf.
    fn shelf(&self, template: &str) -> String;

    fn guardrails(&self, template: &str) -> Guardrails;

    /// Names the rule behind an action or a pasted denial. `None` where no action can be read from the question.
    fn explain(&self, template: &str, question: &str) -> Option<Explanation>;

    /// How to point the cloud's command-line tools at a lease.
    fn snippets(&self, lease: &Lease) -> Vec<Snippet>;

    /// Makes, or repairs, what all sandboxes share: OUs or folders, and policies. Called at start and then regularly.
    /// Keeps serving leases whose template has left the configuration.
    async fn set_up(&self) -> Result<Progress<Repairs>>;

    /// Creates exactly one sandbox for `site.key`, however often it is called, and gives its id.
    async fn create(&self, site: &Site) -> Result<Progress<String>>;

    /// Makes a new or wiped sandbox ready to lend at short notice. Also called regularly on one that is ready.
    async fn prepare(&self, site: &Site) -> Result<Progress<Repairs>>;

    /// Puts guardrails and the budget in place, then grants access. Done only once the access is seen to work.
    async fn lend(&self, site: &Site, loan: &Loan) -> Result<Progress<Handover>>;

    /// Brings an active lease's expiry, budget, people and placement in line with `loan`. Called after each change,
    /// and regularly. Gives only drift as repairs, not the changes that it was asked for.
    async fn amend(&self, site: &Site, loan: &Loan) -> Result<Repairs>;

    /// Short-lived, and dead by `loan.expires_at` (which, for a read-only visitor, is the end of that visit).
    async fn credentials(&self, site: &Site, loan: &Loan, visitor: &Visitor) -> Result<Credentials>;

    /// A link into the cloud's console. It may be a secret.
    async fn console(&self, site: &Site, loan: &Loan, visitor: &Visitor) -> Result<SecretString>;

    async fn inventory(&self, site: &Site) -> Result<Inventory>;

    /// Called each minute for each lease, so it must be cheap.
    async fn meter(&self, site: &Site, loan: &Loan) -> Result<Reading>;

    /// Bills for these sandboxes from `since` until today.
    async fn bills(&self, sandbox_ids: &[String], since: Date) -> Result<Vec<Bill>>;

    /// Ends all of the tenant's access, live sessions and keys included, and deletes nothing. The sandbox may have been
    /// lent only in part, or not at all. Called again regularly while the lease is frozen or in grace.
    async fn shut_out(&self, site: &Site, loan: &Loan) -> Result<()>;

    /// Stops all that can be stopped without loss, noting it first for [`Cloud::thaw`]. Called each minute while the
    /// tenant is shut out. Gives what runs on regardless, with why.
    async fn stop(&self, site: &Site, loan: &Loan) -> Result<Vec<Finding>>;

    /// Undoes [`Cloud::shut_out`] and [`Cloud::stop`], however far they came.
    async fn thaw(&self, site: &Site, loan: &Loan) -> Result<Progress<()>>;

    /// Checks the cloud's own record of the sandbox, empties it, and looks again. A clean report also means that the
    /// sandbox is closed to everyone, and that its budget is gone or left for [`Cloud::set_up`] to remove.
    /// `lease` is the one that just ended; it is `None` for a second pass or an adopted sandbox. Called again for
    /// as long as the report is not clean.
    async fn wipe(&self, site: &Site, lease: Option<&Lease>, found: &dyn Tally) -> Result<WipeReport>;

    /// Marks the sandbox in the cloud itself as not to be wiped, or lifts the mark.
    async fn hold(&self, site: &Site, held: bool) -> Result<()>;

    /// Gives up a sandbox that is not on lease, for good.
    async fn close(&self, site: &Site) -> Result<Progress<()>>;

    /// Every sandbox of this installation that is not closed, whether or not the database knows it.
    async fn survey(&self) -> Result<Vec<Sighting>> {
        Ok(Vec::new())
    }

    /// Checks permissions, quotas and settings, and changes nothing, here or in notes. Works before the first
    /// [`Cloud::set_up`]. `spare` is a sandbox of the pool, if there is one, to scan for listings that fail.
    async fn diagnose(&self, _spare: Option<&Site>) -> Vec<Check> {
        Vec::new()
    }

    /// Tries to bring back a sandbox that was destroyed, shut to tenants. Says what may not come back.
    async fn restore(&self, _site: &Site) -> Result<String> {
        Err(CloudError::Refused(format!("{} cannot restore a wiped {}", self.profile().label, self.profile().noun)))
    }

    async fn candidates(&self) -> Result<Vec<Candidate>> {
        Ok(Vec::new())
    }

    /// Takes over a candidate, which is wiped next. [`Cloud::inventory`] works on one beforehand.
    async fn adopt(&self, _site: &Site) -> Result<()> {
        Err(CloudError::Refused(format!("an existing {} cannot be adopted", self.profile().noun)))
    }
}

/// What a driver is built from, beside its own section of the configuration. Building one makes no cloud call.
#[derive(Clone)]
pub struct Context {
    /// Tells this installation's sandboxes from another's. Ten lower-case letters and digits.
    pub installation: String,
    /// The templates of this cloud. Their paths are ready to open.
    pub templates: crate::Templates,
    /// Where people reach sandlot, with no slash at the end.
    pub public_url: String,
    /// Shared by all of the cloud's sandboxes, and by all replicas.
    pub notes: Arc<dyn Notebook>,
}
