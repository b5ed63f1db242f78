//! One live line on standard error, drawn only where that is a terminal.

use std::{sync::Arc, time::Duration};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use sandlot_core::one_line;
use sandlot_nuke::{Event, Observer};

pub struct Progress(ProgressBar);

impl Progress {
    pub fn start() -> Self {
        let style = ProgressStyle::with_template("{spinner} {prefix:9.bold} {bar:20} {elapsed:>3}  {wide_msg}");
        let bar = ProgressBar::no_length().with_finish(ProgressFinish::AndClear).with_prefix("Scanning");
        bar.set_style(style.expect("the template is valid"));
        bar.enable_steady_tick(Duration::from_millis(100));
        Self(bar)
    }

    pub fn observer(&self) -> Observer {
        let bar = self.0.clone();
        let show = move |bar: &ProgressBar, done: usize, total: usize| {
            bar.set_length(total as u64);
            bar.set_position(done as u64);
        };
        Arc::new(move |event| match event {
            Event::Listings { done, total } => {
                bar.set_message(format!("{done} of {total} listings"));
                show(&bar, done, total);
            }
            Event::Left { count, found, waiting_for } => {
                bar.set_prefix("Deleting");
                let slowest = waiting_for.map(|resource| format!(", waiting for {resource}")).unwrap_or_default();
                bar.set_message(one_line(&format!("{count} of {found} left{slowest}")));
                show(&bar, found.saturating_sub(count), found);
            }
            Event::Verifying => bar.set_prefix("Verifying"),
        })
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}
