use std::io::IsTerminal;

use anyhow::anyhow;
use tracing_subscriber::EnvFilter;

/// Logs to standard error: lines for a person at a terminal, and JSON for anything else.
///
/// `SANDLOT_LOG` sets sandlot's own level only. The libraries' debug output holds credentials, so it stays off.
pub fn start(default_level: &str) -> anyhow::Result<()> {
    let typed = std::env::var("SANDLOT_LOG").ok().filter(|level| !level.trim().is_empty());
    let level: tracing::Level = typed
        .as_deref()
        .unwrap_or(default_level)
        .trim()
        .parse()
        .map_err(|_| anyhow!("SANDLOT_LOG: give error, warn, info, debug or trace"))?;
    let filter = EnvFilter::new(format!("warn,sandlot={level}"));
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr).with_target(false);
    if std::io::stderr().is_terminal() {
        logs.init();
    } else {
        logs.json().flatten_event(true).with_span_list(false).init();
    }
    Ok(())
}
