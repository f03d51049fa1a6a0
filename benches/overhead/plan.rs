//! What is measured: the rows of each section.

use crate::scenario::Scenario;
use crate::service::{self, Server};
use crate::workload::{Web, Workload};
use std::time::Duration;

pub const SECTIONS: [&str; 7] = ["services", "servers", "programs", "techniques", "distance", "rotation", "scaling"];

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

const WEB: Web = Web { name: "lighttpd", server: service::LIGHTTPD, connections: 10, kilobytes: 4, pages: 1 };

const fn lighttpd(connections: u32, kilobytes: usize) -> Workload {
    Workload::Web(Web { connections, kilobytes, ..WEB })
}

const fn web(name: &'static str, server: Server, config: &'static str) -> Workload {
    Workload::Web(Web { name, server: Server { config: Some(config), ..server }, ..WEB })
}

const fn scenario(name: &'static str, script: &'static str, unit: &'static str) -> Workload {
    Workload::Scenario(Scenario { name, script, unit })
}

const LIGHTTPD: Workload = lighttpd(10, 4);
const NGINX: Workload = web("nginx", service::NGINX, "nginx.conf");
const LOGGING_NGINX: Workload = web("nginx, access log", service::NGINX, "nginx-log.conf");
const REDIS: Workload = Workload::Redis("redis", service::REDIS);

const SERVICES: [Workload; 8] = [
    LOGGING_NGINX,
    web("lighttpd, access log", service::LIGHTTPD, "lighttpd-log.conf"),
    Workload::Redis("redis, appendonly", Server { config: Some("redis-append.conf"), ..service::REDIS }),
    scenario("haproxy", "haproxy.sh", "requests/s"),
    scenario("caddy (Go)", "caddy.sh", "requests/s"),
    scenario("sshd, logins", "logins.sh", "logins/s"),
    scenario("sshd, large copy", "copy.sh", "MB/s"),
    scenario("postgresql", "pgbench.sh", "transactions/s"),
];

const COMMANDS: [Workload; 6] = [
    Workload::Command("gzip", &["gzip", "-kf", "data"]),
    Workload::Command("true", &["true"]),
    Workload::Command("true, static", &["busybox", "true"]),
    Workload::Command(
        "200 pipelines",
        &["sh", "-c", "for n in $(seq 200); do echo a | grep a | wc -l; done >/dev/null"],
    ),
    Workload::Command("500 MB through a pipe", &["sh", "-c", "head -c 500000000 /dev/zero | cat >/dev/null"]),
    Workload::Command("clock in Python", &["python3", "-c", "import time\nfor _ in range(5000000): time.monotonic()"]),
];

pub fn of(section: &str) -> Vec<(Workload, Vec<Setup>)> {
    let each = |workloads: &[Workload], setups: &[Setup]| -> Vec<_> {
        workloads.iter().map(|workload| (*workload, setups.to_vec())).collect()
    };
    match section {
        "services" => each(&SERVICES, &[SAFE, SAFE_TCP]),
        "servers" => [
            each(&[LIGHTTPD, NGINX, REDIS], &[FAST, SAFE, SAFE_TCP, STRACE]),
            each(&[Workload::Web(Web { name: "lighttpd, 200 pages", pages: 200, ..WEB })], &[SAFE_TCP]),
        ]
        .concat(),
        "programs" => [
            each(&["read", "getcwd", "getpid"].map(Workload::Loop), &[FAST, SAFE, STRACE]),
            each(&[Workload::Loop("exec")], &[SAFE]),
            each(&COMMANDS, &[SAFE]),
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
            vec![(LIGHTTPD, [&setups[..], &files].concat()), (REDIS, setups.to_vec())]
        }
        "distance" => {
            let setups = [
                distant("fast, 1 ms", &["--policy", "fast"]),
                distant("safe, 1 ms", &[]),
                distant("strict, 1 ms", &["--policy", "strict"]),
            ];
            [each(&[REDIS], &setups), each(&[NGINX, LOGGING_NGINX], &setups[1..2])].concat()
        }
        "rotation" => each(&[LIGHTTPD, REDIS], &[SAFE, mvx("safe, rotating", &["--rotate-leader", "50ms"])]),
        _ => {
            let variants =
                [mvx("safe, 3 variants", &["--variants", "3"]), mvx("safe, 4 variants", &["--variants", "4"])];
            let loads = [lighttpd(100, 4), lighttpd(1000, 4), lighttpd(10, 64), lighttpd(10, 512), lighttpd(10, 4096)];
            [each(&[LIGHTTPD, REDIS], &variants), each(&loads, &[SAFE])].concat()
        }
    }
}
