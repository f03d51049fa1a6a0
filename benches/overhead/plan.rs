//! What is measured: the rows of each section.

use crate::scenario::Scenario;
use crate::workload::Workload;
use std::time::Duration;

pub const SECTIONS: [&str; 7] = ["servers", "services", "programs", "techniques", "distance", "rotation", "scaling"];

/// How a workload is run.
#[derive(Clone, Copy)]
pub struct Setup {
    pub name: &'static str,
    pub monitor: Monitor,
    /// For `mvx exec`.
    pub options: &'static [&'static str],
}

#[derive(Clone, Copy, PartialEq)]
pub enum Monitor {
    None,
    /// Stops the program at each call and checks nothing: the least that a ptrace monitor costs.
    Strace,
    Mvx,
    /// With the follower under `mvx follow` on loopback, behind a relay that adds this round trip unless it is zero.
    Daemon {
        transport: &'static str,
        round_trip: Duration,
    },
}

impl Setup {
    pub const BARE: Self = Self { name: "bare", monitor: Monitor::None, options: &[] };
}

const fn mvx(name: &'static str, options: &'static [&'static str]) -> Setup {
    Setup { name, monitor: Monitor::Mvx, options }
}

const fn daemon(name: &'static str, transport: &'static str, options: &'static [&'static str]) -> Setup {
    Setup { name, monitor: Monitor::Daemon { transport, round_trip: Duration::ZERO }, options }
}

const fn distant(name: &'static str, options: &'static [&'static str]) -> Setup {
    Setup { name, monitor: Monitor::Daemon { transport: "tcp", round_trip: Duration::from_millis(1) }, options }
}

const STRACE: Setup = Setup { name: "strace -f", monitor: Monitor::Strace, options: &[] };
const FAST: Setup = mvx("fast", &["--policy", "fast"]);
const SAFE: Setup = mvx("safe", &[]);
const SAFE_TCP: Setup = daemon("safe, tcp", "tcp", &[]);

const fn lighttpd(connections: u32, kilobytes: usize) -> Workload {
    Workload::Web { server: "lighttpd", connections, kilobytes }
}

const LIGHTTPD: Workload = lighttpd(10, 4);
const NGINX: Workload = Workload::Web { server: "nginx", connections: 10, kilobytes: 4 };

const SERVICES: [Scenario; 3] = [
    Scenario { name: "sshd, logins", script: "logins.sh", unit: "logins/s" },
    Scenario { name: "sshd, large copy", script: "copy.sh", unit: "MB/s" },
    Scenario { name: "postgresql", script: "pgbench.sh", unit: "transactions/s" },
];

pub fn of(section: &str) -> Vec<(Workload, Vec<Setup>)> {
    let each = |workloads: &[Workload], setups: &[Setup]| -> Vec<_> {
        workloads.iter().map(|workload| (*workload, setups.to_vec())).collect()
    };
    match section {
        "servers" => each(&[LIGHTTPD, NGINX, Workload::Redis], &[FAST, SAFE, SAFE_TCP, STRACE]),
        "services" => each(&SERVICES.map(Workload::Scenario), &[SAFE, SAFE_TCP]),
        "programs" => [
            each(&["read", "getcwd", "getpid"].map(Workload::Loop), &[FAST, SAFE, STRACE]),
            each(&[Workload::Gzip, Workload::Loop("exec")], &[SAFE]),
        ]
        .concat(),
        "techniques" => {
            let setups = [
                mvx("strict", &["--policy", "strict"]),
                daemon("strict, tcp", "tcp", &["--policy", "strict"]),
                daemon("fast, tcp", "tcp", &["--policy", "fast"]),
                daemon("safe, quic", "quic", &[]),
            ];
            let files = [SAFE_TCP, daemon("safe, tcp, static", "tcp", &["--static", "site"])];
            vec![(LIGHTTPD, [&setups[..], &files].concat()), (Workload::Redis, setups.to_vec())]
        }
        "distance" => {
            let setups = [
                distant("fast, 1 ms", &["--policy", "fast"]),
                distant("safe, 1 ms", &[]),
                distant("strict, 1 ms", &["--policy", "strict"]),
            ];
            each(&[Workload::Redis], &setups)
        }
        "rotation" => each(&[LIGHTTPD, Workload::Redis], &[SAFE, mvx("safe, rotating", &["--rotate-leader", "50ms"])]),
        _ => {
            let variants =
                [mvx("safe, 3 variants", &["--variants", "3"]), mvx("safe, 4 variants", &["--variants", "4"])];
            let loads = [lighttpd(100, 4), lighttpd(1000, 4), lighttpd(10, 64), lighttpd(10, 512), lighttpd(10, 4096)];
            [each(&[LIGHTTPD, Workload::Redis], &variants), each(&loads, &[SAFE])].concat()
        }
    }
}
