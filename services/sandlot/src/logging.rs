use std::io::IsTerminal;

use tracing_subscriber::EnvFilter;

/// Logs to standard error: lines for a person at a terminal, and JSON for anything else.
///
/// `SANDLOT_LOG` sets sandlot's own level only. The libraries' debug output holds credentials, so it stays off.
pub fn start(default_level: &str) {
    let level = std::env::var("SANDLOT_LOG").ok().and_then(|level| level.trim().parse::<tracing::Level>().ok());
    let filter =
        EnvFilter::new(format!("warn,sandlot={}", level.map_or(default_level.into(), |level| level.to_string())));
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr).with_target(false);
    if std::io::stderr().is_terminal() {
        logs.init();
    } else {
        logs.json().flatten_event(true).with_span_list(false).init();
    }
}
