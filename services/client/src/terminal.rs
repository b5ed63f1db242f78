//! Results go to standard output. Progress, notes and questions go to standard error.

use std::{
    fmt::Display,
    io::{ErrorKind, IsTerminal, Write, stderr, stdin, stdout},
    time::Duration,
};

use anyhow::{Result, bail};
use clap::Args;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use sandlot_core::one_line;
use serde::Serialize;

use crate::identity::variable;

#[derive(Args, Clone, Copy)]
pub struct Output {
    /// Print JSON, as the API gives it
    #[arg(long)]
    pub json: bool,
}

impl Output {
    pub fn print<T: Serialize>(self, value: &T, for_people: impl FnOnce(&T) -> String) -> Result<()> {
        say(if self.json { serde_json::to_string_pretty(value)? } else { for_people(value) })
    }
}

/// A reader that has seen enough, as `head` has, is no failure.
pub fn say(text: impl Display) -> Result<()> {
    match writeln!(stdout(), "{text}") {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => Ok(written?),
    }
}

/// Never fails, as `run` still has a lease to end after its reader has gone.
pub fn note(text: impl Display) {
    _ = writeln!(stderr(), "{text}");
}

pub fn ask(question: &str) -> Result<String> {
    write!(stderr(), "{question}")?;
    let mut answer = String::new();
    stdin().read_line(&mut answer)?;
    Ok(answer.trim().into())
}

/// Whether somebody is there to answer a question.
pub fn is_attended() -> bool {
    stdin().is_terminal() && stderr().is_terminal()
}

pub fn confirm(question: &str) -> Result<()> {
    if !matches!(ask(&format!("{question} [y/N] "))?.to_lowercase().as_str(), "y" | "yes") {
        bail!("nothing was changed");
    }
    Ok(())
}

/// Says whether a browser was opened. Over SSH it would be on the wrong machine, unless `BROWSER` forwards it.
pub fn browse(url: &str) -> bool {
    (variable("SSH_CONNECTION").is_none() || variable("BROWSER").is_some()) && webbrowser::open(url).is_ok()
}

/// A live line on a terminal. Elsewhere, as in a CI log, a line for each change.
pub struct Progress(ProgressBar);

impl Progress {
    pub fn start() -> Self {
        let style = ProgressStyle::with_template("{spinner} {elapsed:>3}  {wide_msg}").expect("the template is valid");
        let bar = ProgressBar::new_spinner().with_style(style).with_finish(ProgressFinish::AndClear);
        bar.enable_steady_tick(Duration::from_millis(100));
        Self(bar)
    }

    pub fn show(&self, status: &str) {
        let status = one_line(status);
        if self.0.is_hidden() && self.0.message() != status {
            note(&status);
        }
        self.0.set_message(status);
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}
