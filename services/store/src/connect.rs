//! Opening a database: the one place where SQLite and PostgreSQL differ.

use std::{fs::OpenOptions, os::unix::fs::OpenOptionsExt, path::PathBuf, time::Duration};

use sqlx::{AnyConnection, Connection, Row, any::AnyPoolOptions, migrate::Migrator, sqlite::SqliteConnectOptions};

use crate::{Result, Store, StoreError};

pub(crate) static MIGRATIONS: Migrator = sqlx::migrate!("../../migrations");
const MIGRATION_TRIES: u32 = 5;

pub(crate) struct Dialect {
    settings: &'static str,
    pub begin_snapshot: &'static str,
    list_tables: &'static str,
}

const SQLITE: Dialect = Dialect {
    settings: "PRAGMA busy_timeout = 10000; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL",
    begin_snapshot: "BEGIN",
    list_tables: "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'",
};

const POSTGRES: Dialect = Dialect {
    // A replica that hangs inside a transaction must not keep the others from writing. Lists must walk one index and
    // stop at their limit, where a bitmap scan would gather all of the history first.
    settings: "SET idle_in_transaction_session_timeout = '5s'; SET lock_timeout = '10s'; SET enable_bitmapscan = off",
    begin_snapshot: "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL idle_in_transaction_session_timeout = 0",
    list_tables: "SELECT CAST(tablename AS TEXT) FROM pg_tables WHERE schemaname = current_schema()",
};

fn dialect(address: &str) -> Result<&'static Dialect> {
    sqlx::any::install_default_drivers();
    match address.split_once(':') {
        Some(("sqlite", _)) => Ok(&SQLITE),
        Some(("postgres" | "postgresql", _)) => Ok(&POSTGRES),
        _ => Err(StoreError::Address),
    }
}

fn sqlite_file(address: &str) -> Result<Option<PathBuf>> {
    let options = address.starts_with("sqlite:").then(|| address.parse::<SqliteConnectOptions>()).transpose()?;
    Ok(options.map(|options| options.get_filename().into()))
}

/// Creates an SQLite file if there is none, and brings the tables up to `version`, or to the latest.
pub(crate) async fn migrate(address: &str, version: Option<i64>) -> Result<()> {
    let settings = dialect(address)?.settings;
    if let Some(file) = sqlite_file(address)?.filter(|file| !file.exists()) {
        // It holds names and the audit log. SQLite gives its side files the same mode.
        OpenOptions::new().create(true).append(true).mode(0o600).open(file)?;
    }
    // SQLite has no lock for migrations, so the loser of a race between two first starts tries again.
    let mut tries = 1;
    loop {
        // A connection of its own reports why a server cannot be reached, where a pool would only time out.
        let migrated = async {
            let mut connection = AnyConnection::connect(address).await?;
            sqlx::raw_sql(settings).execute(&mut connection).await?;
            MIGRATIONS.run_direct(version, &mut connection, false).await?;
            Ok(connection.close().await?)
        };
        match migrated.await {
            Err(_) if tries < MIGRATION_TRIES => tokio::time::sleep(Duration::from_millis(100) * tries).await,
            outcome => return outcome,
        }
        tries += 1;
    }
}

impl Store {
    /// Opens `address`, creating its tables or bringing them up to date.
    pub async fn open(address: &str) -> Result<Self> {
        migrate(address, None).await?;
        Self::connect(address)
    }

    /// Opens `address` and changes nothing. `None` where sandlot has never run there.
    pub async fn peek(address: &str) -> Result<Option<Self>> {
        dialect(address)?;
        if sqlite_file(address)?.is_some_and(|file| !file.exists()) {
            return Ok(None);
        }
        AnyConnection::connect(address).await?.close().await?;
        let store = Self::connect(address)?;
        Ok(store.tables().await?.iter().any(|table| table == "write_lock").then_some(store))
    }

    pub(crate) async fn tables(&self) -> Result<Vec<String>> {
        let rows = self.read().await?.rows(self.dialect.list_tables, Vec::new()).await?;
        rows.iter().map(|row| Ok(row.try_get(0)?)).collect()
    }

    pub(crate) fn connect(address: &str) -> Result<Self> {
        let dialect = dialect(address)?;
        let pool = |size| {
            AnyPoolOptions::new()
                .max_connections(size)
                .acquire_timeout(Duration::from_secs(15))
                .after_connect(|connection, _| {
                    Box::pin(async { sqlx::raw_sql(dialect.settings).execute(connection).await.map(drop) })
                })
                .test_before_acquire(false)
                .before_acquire(|connection, seen| {
                    Box::pin(
                        async move { Ok(seen.idle_for < Duration::from_secs(2) || connection.ping().await.is_ok()) },
                    )
                })
                .connect_lazy(address)
        };
        Ok(Self { readers: pool(8)?, writer: pool(1)?, dialect })
    }
}
