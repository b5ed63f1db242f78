//! From the configuration to a working [`Control`]. The only place that knows which clouds and channels exist.

use std::sync::Arc;

use anyhow::Context as _;
use sandlot_control::{Channel, Control};
use sandlot_core::{Cloud, Invalid, SystemClock, cloud::Context};
use sandlot_notify::{Mail, Webhook};
use sandlot_slack::{App, News, Slack};
use sandlot_store::Store;
use secrecy::{ExposeSecret, SecretString};

use crate::config::Config;

pub fn database_address(config: &Config) -> anyhow::Result<SecretString> {
    Ok(sandlot_control::secret("SANDLOT_DATABASE")?.unwrap_or_else(|| config.database.as_str().into()))
}

pub async fn open_store(config: &Config) -> anyhow::Result<Store> {
    let store = Store::open(database_address(config)?.expose_secret()).await;
    store.with_context(|| format!("{}: database: it cannot be opened", config.file.display()))
}

/// The database as it is. A new one here would mean a wrong address, and hide that the real one goes untended.
pub async fn existing_store(config: &Config) -> anyhow::Result<Store> {
    let store = Store::peek(database_address(config)?.expose_secret()).await?;
    store.with_context(|| {
        format!(
            "{}: database: sandlot has never run on this database; check it and SANDLOT_DATABASE",
            config.file.display()
        )
    })
}

/// A throwaway database, for commands that build the clouds and must not touch the real one.
pub struct Scratch {
    pub store: Store,
    _folder: tempfile::TempDir,
}

impl Scratch {
    pub async fn new() -> anyhow::Result<Self> {
        let folder = tempfile::tempdir()?;
        Ok(Self {
            store: Store::open(&format!("sqlite://{}/scratch.db", folder.path().display())).await?,
            _folder: folder,
        })
    }
}

pub async fn clouds(config: &Config, store: &Store) -> anyhow::Result<Vec<Arc<dyn Cloud>>> {
    let (installation, public_url) = (sandlot_control::installation(store).await?, config.settings().public_url);
    let context = |cloud: &str| Context {
        installation: installation.clone(),
        templates: config.templates.clone().into_iter().filter(|(_, template)| template.cloud == cloud).collect(),
        public_url: public_url.clone(),
        notes: sandlot_control::notebook(store, cloud),
    };
    let built = async {
        let mut clouds: Vec<Arc<dyn Cloud>> = Vec::new();
        if let Some(aws) = &config.aws {
            clouds.push(Arc::new(sandlot_aws::AwsCloud::new(aws.clone(), context("aws")).await?));
        }
        if let Some(gcp) = &config.gcp {
            clouds.push(Arc::new(sandlot_gcp::GcpCloud::new(gcp.clone(), context("gcp")).await?));
        }
        Ok(clouds)
    };
    built.await.map_err(|invalid| config.refusal(invalid))
}

fn channels(config: &Config, slack: Option<Arc<Slack>>) -> Result<Vec<Arc<dyn Channel>>, Invalid> {
    let mut channels: Vec<Arc<dyn Channel>> = Vec::new();
    if let Some(slack) = slack {
        channels.push(Arc::new(News(slack)));
    }
    if let Some(mail) = &config.mail {
        channels.push(Arc::new(Mail::new(mail)?));
    }
    for (name, webhook) in &config.webhooks {
        channels.push(Arc::new(Webhook::new(name, webhook)?));
    }
    Ok(channels)
}

/// Everything: for serving and reconciling.
pub async fn service(config: &Config) -> anyhow::Result<(Control, Option<App>)> {
    let slack =
        config.slack.as_ref().map(Slack::new).transpose().map_err(|invalid| config.refusal(invalid))?.map(Arc::new);
    let channels = channels(config, slack.clone()).map_err(|invalid| config.refusal(invalid))?;
    let store = open_store(config).await?;
    let control =
        Control::new(config.settings(), store.clone(), Arc::new(SystemClock), clouds(config, &store).await?, channels);
    control.check_clouds_are_configured().await.with_context(|| config.file.display().to_string())?;
    Ok((control.clone(), slack.map(|slack| App::new(slack, control))))
}

/// For commands that touch only the database, and so need no cloud credentials and no secrets.
pub async fn control_of_records(config: &Config) -> anyhow::Result<Control> {
    Ok(Control::new(config.settings(), open_store(config).await?, Arc::new(SystemClock), Vec::new(), Vec::new()))
}
