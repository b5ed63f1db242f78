//! The signals that would otherwise stop this process with its lease still open.
//!
//! `SIGHUP` is left to the heartbeat: catching it would undo `nohup`, for the command too.

use nix::sys::signal::Signal;
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::mpsc::{UnboundedReceiver, unbounded_channel},
};

pub struct Signals(UnboundedReceiver<Signal>);

impl Signals {
    pub fn catch() -> std::io::Result<Self> {
        let (sender, receiver) = unbounded_channel();
        for caught in [Signal::SIGINT, Signal::SIGQUIT, Signal::SIGTERM] {
            let (mut arrivals, sender) = (signal(SignalKind::from_raw(caught as i32))?, sender.clone());
            tokio::spawn(async move { while arrivals.recv().await.is_some() && sender.send(caught).is_ok() {} });
        }
        Ok(Self(receiver))
    }

    pub async fn next(&mut self) -> Signal {
        self.0.recv().await.expect("the senders last as long as the runtime")
    }
}

/// A terminal sends these to the command too, and Terraform takes a second Ctrl-C for an order to drop its work.
pub fn came_from_keyboard(signal: Signal) -> bool {
    matches!(signal, Signal::SIGINT | Signal::SIGQUIT) && std::fs::File::open("/dev/tty").is_ok()
}
