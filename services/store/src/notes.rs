//! JSON values by scope and name: drivers' memory, wipe reports, switches.

use serde::{Serialize, de::DeserializeOwned};

use crate::{Reader, Result, Writer, query::args};

impl Reader {
    pub async fn note<T: DeserializeOwned>(&mut self, scope: &str, name: &str) -> Result<Option<T>> {
        self.record("SELECT value FROM notes WHERE scope = $1 AND name = $2", args![scope, name]).await
    }
}

impl Writer {
    /// A value that is `null` in JSON erases the note.
    pub async fn put_note<T: Serialize + Sync>(&mut self, scope: &str, name: &str, value: &T) -> Result<()> {
        let text = serde_json::to_string(value)?;
        if text == "null" {
            return self.run("DELETE FROM notes WHERE scope = $1 AND name = $2", args![scope, name]).await.map(drop);
        }
        let sql = "INSERT INTO notes (scope, name, value) VALUES ($1, $2, $3) ON CONFLICT (scope, name) DO UPDATE SET value = $3";
        self.run(sql, args![scope, name, text]).await.map(drop)
    }
}
