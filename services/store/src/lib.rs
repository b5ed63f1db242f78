//! All of sandlot's SQL. Each query is written once and runs on both SQLite and PostgreSQL.
//!
//! Writers take turns, across replicas too, so whatever a [`Writer`] reads stays true until it commits. That is what
//! makes quotas exact and keeps a sandbox from being lent twice. A writer must therefore never wait on a cloud.

mod backup;
mod charges;
mod connect;
mod events;
mod identity;
mod jobs;
mod leases;
mod notes;
mod query;
mod sandboxes;
mod search;

use std::ops::{Deref, DerefMut};

use sqlx::{Any, AnyConnection, AnyPool, Transaction, pool::PoolConnection};

pub use crate::{
    events::EventFilter,
    jobs::{Claim, FailingJob, Job, JobKind},
    leases::LeaseFilter,
    sandboxes::Census,
};

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error(transparent)]
    Database(#[from] sqlx::Error),
    #[error(transparent)]
    Migration(#[from] sqlx::migrate::MigrateError),
    #[error("a stored record is unreadable: {0}")]
    Record(#[from] serde_json::Error),
    #[error("the database address must start with sqlite:// or postgres://")]
    Address,
    #[error(transparent)]
    File(#[from] std::io::Error),
    #[error("{0}")]
    Backup(String),
}

pub type Result<T> = std::result::Result<T, StoreError>;

#[derive(Clone)]
pub struct Store {
    readers: AnyPool,
    /// One connection, so that this process's writers queue here in order rather than at the database.
    writer: AnyPool,
    dialect: &'static connect::Dialect,
}

impl Store {
    pub async fn read(&self) -> Result<Reader> {
        Ok(Reader(Link::Alone(self.readers.acquire().await?)))
    }

    /// Waits for the turn to write. Dropping the writer rolls back.
    pub async fn write(&self) -> Result<Writer> {
        let mut writer = Writer(Reader(Link::InTransaction(self.writer.begin().await?)));
        writer.run("UPDATE write_lock SET turns = turns + 1", Vec::new()).await?;
        Ok(writer)
    }

    pub async fn close(&self) {
        self.readers.close().await;
        self.writer.close().await;
    }
}

enum Link {
    Alone(PoolConnection<Any>),
    InTransaction(Transaction<'static, Any>),
}

/// Hold one only for as long as the queries take.
pub struct Reader(Link);

impl Reader {
    fn connection(&mut self) -> &mut AnyConnection {
        match &mut self.0 {
            Link::Alone(connection) => connection,
            Link::InTransaction(transaction) => transaction,
        }
    }
}

pub struct Writer(Reader);

impl Writer {
    pub async fn commit(self) -> Result<()> {
        if let Link::InTransaction(transaction) = self.0.0 {
            transaction.commit().await?;
        }
        Ok(())
    }
}

impl Deref for Writer {
    type Target = Reader;

    fn deref(&self) -> &Reader {
        &self.0
    }
}

impl DerefMut for Writer {
    fn deref_mut(&mut self) -> &mut Reader {
        &mut self.0
    }
}
