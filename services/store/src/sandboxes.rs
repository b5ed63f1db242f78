use jiff::Timestamp;
use sandlot_core::Sandbox;

use crate::{
    Reader, Result, Writer,
    query::{OPEN, args},
};

impl Reader {
    /// The clouds in which there are sandboxes that are not closed.
    pub async fn clouds_in_use(&mut self) -> Result<Vec<String>> {
        let rows = self.rows("SELECT DISTINCT cloud FROM sandboxes WHERE closed_at = $1", args![OPEN]).await?;
        rows.iter().map(|row| Ok(sqlx::Row::try_get(row, 0)?)).collect()
    }

    /// By sandlot's key for it, or by its account or project id.
    pub async fn sandbox(&mut self, name: &str) -> Result<Option<Sandbox>> {
        self.record("SELECT record FROM sandboxes WHERE sandbox_key = $1 OR id = $1", args![name]).await
    }

    /// Those that are not closed, oldest first.
    pub async fn sandboxes(&mut self, cloud: &str) -> Result<Vec<Sandbox>> {
        let sql = "SELECT record FROM sandboxes WHERE cloud = $1 AND closed_at = $2 ORDER BY created_at, sandbox_key";
        self.records(sql, args![cloud, OPEN]).await
    }

    /// The latest first.
    pub async fn closed_sandboxes(&mut self, cloud: &str, since: Timestamp, limit: u32) -> Result<Vec<Sandbox>> {
        let sql = "SELECT record FROM sandboxes WHERE cloud = $1 AND closed_at >= $2 AND closed_at < $3 ORDER BY closed_at DESC LIMIT $4";
        self.records(sql, args![cloud, since, OPEN, i64::from(limit)]).await
    }
}

impl Writer {
    pub async fn put_sandbox(&mut self, sandbox: &Sandbox) -> Result<()> {
        let closed = sandbox.state == sandlot_core::SandboxState::Closed;
        let sql = "INSERT INTO sandboxes (sandbox_key, cloud, id, lease_id, created_at, closed_at, record)
                   VALUES ($1, $2, $3, $4, $5, $6, $7)
                   ON CONFLICT (sandbox_key) DO UPDATE SET id = $3, lease_id = $4, closed_at = $6, record = $7";
        let args = args![
            &sandbox.key,
            &sandbox.cloud,
            sandbox.id.as_deref(),
            sandbox.lease.as_deref(),
            sandbox.created_at,
            if closed { sandbox.since.as_millisecond() } else { OPEN },
            serde_json::to_string(sandbox)?,
        ];
        self.run(sql, args).await.map(drop)
    }
}
