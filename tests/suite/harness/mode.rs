//! The ways to run a program: bare, or under `mvx exec` with its follower in some place.

use super::MVX;
use std::fmt;

/// Where the follower runs. Every test runs in each place.
#[derive(Clone, Copy)]
pub enum Place {
    /// Beside the leader, reading its log directly.
    Shm,
    /// Under a peer core, behind a loopback socket.
    Tcp,
}

impl Place {
    pub const ALL: [Self; 2] = [Self::Shm, Self::Tcp];

    /// `mvx exec` with the follower in this place.
    pub fn mode(self) -> Mode {
        let options: &[&str] = match self {
            Self::Shm => &[],
            Self::Tcp => &["--transport", "tcp"],
        };
        Mode::Monitored(Vec::new()).with(options)
    }
}

impl fmt::Display for Place {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Shm => "shm",
            Self::Tcp => "tcp",
        })
    }
}

/// Whether a program runs under `mvx exec`, and with which options.
#[derive(Clone)]
pub enum Mode {
    Bare,
    Monitored(Vec<String>),
}

impl Mode {
    /// Adds options of `mvx exec`, which a bare run ignores. A timeout replaces the one before.
    pub fn with(mut self, more: &[impl AsRef<str>]) -> Self {
        if let Self::Monitored(options) = &mut self {
            let sets_timeout = more.iter().any(|option| option.as_ref() == "--timeout");
            if let Some(at) = options.iter().position(|option| option == "--timeout").filter(|_| sets_timeout) {
                options.drain(at..options.len().min(at + 2));
            }
            options.extend(more.iter().map(|option| option.as_ref().to_owned()));
        }
        self
    }

    /// The words that go before the program on a command line.
    pub fn prefix(&self) -> Vec<&str> {
        match self {
            Self::Bare => Vec::new(),
            Self::Monitored(options) => {
                [MVX, "exec"].into_iter().chain(options.iter().map(String::as_str)).chain(["--"]).collect()
            }
        }
    }
}
