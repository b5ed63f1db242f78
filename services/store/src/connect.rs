//! Opening a database: the one place where SQLite and PostgreSQL differ.

use std::time::Duration;

use sqlx::{Connection, any::AnyPoolOptions};

use crate::{Result, Store, StoreError};

const SQLITE_SETTINGS: &str = "PRAGMA busy_timeout = 10000; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL";
/// A replica that hangs inside a transaction must not keep the others from writing.
const POSTGRES_SETTINGS: &str = "SET idle_in_transaction_session_timeout = '5s'; SET lock_timeout = '10s'";
const MIGRATION_TRIES: u32 = 5;

impl Store {
    /// Opens `address`, creating an SQLite file if there is none, and brings its tables up to date.
    pub async fn open(address: &str) -> Result<Self> {
        sqlx::any::install_default_drivers();
        let (address, settings) = match address.split_once(':') {
            Some(("sqlite", _)) if address.contains('?') => (address.to_owned(), SQLITE_SETTINGS),
            Some(("sqlite", _)) => (format!("{address}?mode=rwc"), SQLITE_SETTINGS),
            Some(("postgres" | "postgresql", _)) => (address.to_owned(), POSTGRES_SETTINGS),
            _ => return Err(StoreError::Address),
        };
        let pool = |size| {
            AnyPoolOptions::new()
                .max_connections(size)
                .acquire_timeout(Duration::from_secs(15))
                .after_connect(move |connection, _| {
                    Box::pin(async move { sqlx::raw_sql(settings).execute(connection).await.map(drop) })
                })
                .test_before_acquire(false)
                .before_acquire(|connection, seen| {
                    Box::pin(
                        async move { Ok(seen.idle_for < Duration::from_secs(2) || connection.ping().await.is_ok()) },
                    )
                })
                .connect_lazy(&address)
        };
        let store = Self { readers: pool(8)?, writer: pool(1)? };

        // SQLite has no lock for migrations, so the loser of a race between two first starts tries again.
        let mut tries = 1;
        loop {
            // A connection of its own reports why a server cannot be reached, where a pool would only time out.
            let migrated = async {
                let mut connection = sqlx::AnyConnection::connect(&address).await?;
                sqlx::raw_sql(settings).execute(&mut connection).await?;
                sqlx::migrate!("../../migrations").run_direct(None, &mut connection, false).await?;
                Ok(connection.close().await?)
            };
            match migrated.await {
                Ok(()) => return Ok(store),
                Err(error) if tries == MIGRATION_TRIES => return Err(error),
                Err(_) => tokio::time::sleep(Duration::from_millis(100) * tries).await,
            }
            tries += 1;
        }
    }
}
