//! Starts, loads and stops the real servers, on free loopback ports. The benchmarks share this module.

use super::harness::{Job, Mode, PATIENCE, Sandbox, Status, repository, require_root, wait_until};
use anyhow::{Context, Result, ensure};
use nix::sys::signal::Signal;
use std::fs;
use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

/// How to run one server. `@DIR@`, `@PORT@` and `@TLS_PORT@` are filled in, here and in its configuration.
#[derive(Clone, Copy)]
pub struct Server {
    /// A file of `tests/configs`, which the server finds as `server.conf`.
    pub config: Option<&'static str>,
    pub command: &'static [&'static str],
    /// The exit statuses that mean a clean stop on SIGTERM.
    pub clean_exits: &'static [i32],
    /// A request, and the start of the answer that shows the server to be up.
    pub greeting: (&'static str, &'static str),
}

impl Server {
    pub const fn web(config: &'static str, command: &'static [&'static str]) -> Self {
        Self { config: Some(config), command, clean_exits: &[0], greeting: ("HEAD / HTTP/1.0\r\n\r\n", "HTTP/1.") }
    }
}

/// lighttpd exits 1 if it has not yet noticed that the last client left.
pub const LIGHTTPD: Server =
    Server { clean_exits: &[0, 1], ..Server::web("lighttpd.conf", &["lighttpd", "-D", "-f", "server.conf"]) };

pub const NGINX: Server = Server::web("nginx.conf", &["nginx", "-e", "stderr", "-p", "@DIR@", "-c", "server.conf"]);

pub const REDIS: Server = Server {
    config: Some("redis.conf"),
    command: &["redis-server", "server.conf"],
    clean_exits: &[0],
    greeting: ("PING\r\n", "+PONG"),
};

/// The 4 KB page that web servers serve as `index.html`.
pub fn page() -> String {
    (0..256).map(|line| format!("<p>line {line:03}</p>\n")).collect()
}

/// Picks from below the ephemeral range, where no client can take a port before its server binds it.
pub fn free_port() -> Result<u16> {
    static TRIED: AtomicU32 = AtomicU32::new(0);
    (0..1000)
        .map(|_| 12_000 + (std::process::id().wrapping_mul(257) + TRIED.fetch_add(1, Ordering::Relaxed)) % 20_000)
        .filter_map(|port| u16::try_from(port).ok())
        .find(|&port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok())
        .context("no loopback port is free")
}

/// A running server.
pub struct Service<'a> {
    pub job: Job,
    pub port: u16,
    pub tls_port: u16,
    sandbox: &'a Sandbox,
    server: Server,
    monitored: bool,
}

impl<'a> Service<'a> {
    /// Starts `server`, and waits until it answers.
    pub fn start(sandbox: &'a Sandbox, mode: &Mode, server: Server) -> Result<Self> {
        let service = Self::spawn(sandbox, mode, server)?;
        service.wait_until_up()?;
        Ok(service)
    }

    pub fn spawn(sandbox: &'a Sandbox, mode: &Mode, server: Server) -> Result<Self> {
        require_root()?;
        let (port, tls_port) = (free_port()?, free_port()?);
        let fill = |text: &str| {
            text.replace("@DIR@", &sandbox.aside("work"))
                .replace("@PORT@", &port.to_string())
                .replace("@TLS_PORT@", &tls_port.to_string())
        };
        if let Some(config) = server.config {
            sandbox.write("server.conf", fill(&fs::read_to_string(repository("tests/configs").join(config))?))?;
        }
        fs::create_dir_all(sandbox.work().join("site"))?;
        sandbox.write("site/index.html", page())?;
        let launch = sandbox.under(&sandbox.reporting(mode.clone()), server.command[0]);
        let job = launch.args(server.command[1..].iter().map(|word| fill(word))).spawn()?;
        Ok(Self { job, port, tls_port, sandbox, server, monitored: matches!(mode, Mode::Monitored(_)) })
    }

    /// A listening socket is not enough: servers bind before they handle signals.
    pub fn wait_until_up(&self) -> Result<()> {
        let (request, answer) = self.server.greeting;
        self.job.wait_until("the server to answer", || {
            Ok(self.connect().and_then(|mut stream| exchange(&mut stream, request, answer)).is_ok())
        })
    }

    pub fn connect(&self) -> Result<TcpStream> {
        let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port))?;
        stream.set_read_timeout(Some(PATIENCE))?;
        Ok(stream)
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}/{path}", self.port)
    }

    /// Requests the page over 10 connections, and returns the requests per second. Any error is a failure.
    pub fn wrk(&self, seconds: u64) -> Result<f64> {
        let launch = self.sandbox.bare("wrk").lasting(Duration::from_secs(seconds));
        let text = launch.args(["-t1", "-c10", "--timeout=30s", &format!("-d{seconds}s"), &self.url("index.html")]);
        let text = text.output()?;
        ensure!(!text.contains("Socket errors") && !text.contains("Non-2xx"), "requests failed:\n{text}");
        let rate = text.lines().find_map(|line| line.strip_prefix("Requests/sec:")?.trim().parse().ok());
        rate.filter(|rate| *rate > 0.0).with_context(|| format!("no request was served:\n{text}"))
    }

    /// Sends `requests` SETs and as many GETs from 50 clients, and returns the requests per second.
    pub fn redis_benchmark(&self, requests: u64) -> Result<f64> {
        let launch = self.sandbox.bare("redis-benchmark").args(["-h", "127.0.0.1", "-p", &self.port.to_string()]);
        let text = launch.args(["-c", "50", "-t", "set,get", "--csv", "-n", &requests.to_string()]).output()?;
        let rates: Vec<f64> = text.lines().filter_map(|line| line.split('"').nth(3)?.parse().ok()).collect();
        ensure!(rates.len() == 2, "expected two rates:\n{text}");
        Ok(2.0 / (rates[0].recip() + rates[1].recip()))
    }

    /// Sends SIGTERM, and checks that the server stops cleanly and never diverged.
    pub fn stop(self) -> Result<()> {
        self.job.signal(Signal::SIGTERM)?;
        let status = self.job.wait()?.status;
        ensure!(self.server.clean_exits.iter().any(|&code| status == Status::Exited(code)), "stopped with {status:?}");
        if self.monitored {
            // The core reports once the last descendant has ended, which may be after mvx has returned.
            wait_until("the report", || Ok(self.sandbox.report().is_ok()))?;
            self.sandbox.expect_agreement("exited")?;
        }
        Ok(())
    }
}

/// Sends `request`, and checks that the next bytes to arrive are `expected`.
pub fn exchange(stream: &mut TcpStream, request: &str, expected: &str) -> Result<()> {
    stream.write_all(request.as_bytes())?;
    let mut answer = vec![0; expected.len()];
    stream.read_exact(&mut answer)?;
    ensure!(answer == expected.as_bytes(), "expected {expected:?}, got {:?}", String::from_utf8_lossy(&answer));
    Ok(())
}
