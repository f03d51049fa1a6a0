//! Measures what `--share-pages` saves and costs, with three variants and `--layout same-data`.
//!
//! `cargo bench --bench sharing -- [gibibyte|redis|memcached]... [--seconds N] [--keys N]`, as root, with page merging
//! on. It changes no setting of the system's.

#[allow(dead_code, reason = "the other benchmarks use the rest")]
mod measure;

use anyhow::{Context, Result, anyhow, ensure};
use measure::harness::{Job, Mode, Place, Sandbox, wait_until};
use measure::service::{REDIS, Server, Service, exchange};
use measure::{Arguments, proportional_megabytes};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::Write;
use std::net::TcpStream;
use std::time::{Duration, Instant};

const MEMCACHED: Server = Server {
    config: None,
    command: &["memcached", "-u", "nobody", "-t", "1", "-m", "2048", "-l", "127.0.0.1", "-p", "@PORT@"],
    clean_exits: &[0],
    greeting: ("version\r\n", "VERSION"),
};
const CLIENTS: u64 = 4;
/// Requests that a client sends before it reads their answers.
const PIPELINE: u64 = 16;
const VALUE_SIZE: usize = 1000;
/// memcached goes on reordering its items for seconds after the last request.
const REST: Duration = Duration::from_secs(10);

fn main() -> Result<()> {
    let arguments = Arguments::parse(&["gibibyte", "redis", "memcached"], &[("--seconds", "5"), ("--keys", "100000")])?;
    for name in arguments.subjects() {
        ensure!(merging("run")? == 1, "page merging is off: echo 1 >/sys/kernel/mm/ksm/run");
        match name {
            "gibibyte" => gibibyte()?,
            _ => store(name, arguments.number("--keys")?, Duration::from_secs(arguments.number("--seconds")?))?,
        }
    }
    Ok(())
}

fn mode(shares: bool) -> Mode {
    Place::Shm.mode().with(&["--variants", "3", "--layout", "same-data", &format!("--share-pages={shares}")])
}

fn merging(name: &str) -> Result<u64> {
    Ok(std::fs::read_to_string(format!("/sys/kernel/mm/ksm/{name}"))?.trim().parse()?)
}

/// The kernel merges a page once it has seen it unchanged, so the third scan from now finds nothing new.
fn settle() -> Result<()> {
    let start = merging("full_scans")?;
    while merging("full_scans")? < start + 3 {
        let scanned = merging("pages_scanned")?;
        wait_until("the kernel to scan pages", || Ok(merging("pages_scanned")? > scanned + 10_000))?;
    }
    Ok(())
}

/// The proportional set size of all of a job's processes, mvx's own included.
fn mebibytes(job: &Job) -> f64 {
    job.processes().iter().filter_map(proportional_megabytes).sum()
}

fn gibibyte() -> Result<()> {
    let sandbox = Sandbox::new()?;
    let program = sandbox.compile("benches/sharing.c", "holder", &["-pie"])?;
    let job = sandbox.under(&mode(true).with(&["--timeout", "60s"]), &program).spawn()?;
    job.wait_for_output("filled")?;
    let start = Instant::now();
    settle()?;
    println!("3 variants of 1 GiB: {:.3} GiB after {:.0?}", mebibytes(&job) / 1024.0, start.elapsed());
    Ok(())
}

fn store(name: &str, keys: u64, duration: Duration) -> Result<()> {
    println!("{name:<10} writes  sharing  MiB at rest  after load  requests/s");
    for shares in [false, true] {
        let sandbox = Sandbox::new()?;
        let is_redis = name == "redis";
        let service = Service::start(&sandbox, &mode(shares), if is_redis { REDIS } else { MEMCACHED })?;
        let mut client = Client { stream: service.connect()?, is_redis };
        let all: Vec<_> = (0..keys).map(|key| (key, true)).collect();
        all.chunks(64).try_for_each(|batch| client.ask(batch))?;
        for writes in [1, 10, 50] {
            if shares {
                std::thread::sleep(REST);
                settle()?;
            }
            let at_rest = mebibytes(&service.job);
            let rate = load(&service, is_redis, (keys, writes), duration)?;
            let loaded = mebibytes(&service.job);
            println!("{:<10} {writes:>5}%  {shares:<7}  {at_rest:>11.0}  {loaded:>10.0}  {rate:>10.0}", "");
            std::io::stdout().flush()?;
        }
        drop(client);
        service.stop()?;
    }
    Ok(())
}

/// Asks for random keys, and writes `writes` in a hundred. Returns the requests per second.
fn load(service: &Service, is_redis: bool, (keys, writes): (u64, u64), duration: Duration) -> Result<f64> {
    let start = Instant::now();
    let talk = |index: u64, stream: TcpStream| {
        let (mut client, mut asked) = (Client { stream, is_redis }, 0);
        while start.elapsed() < duration {
            let random = |number| BuildHasherDefault::<DefaultHasher>::new().hash_one((index, writes, number));
            let requests = (asked..asked + PIPELINE).map(random).map(|bits| (bits % keys, (bits >> 40) % 100 < writes));
            client.ask(&requests.collect::<Vec<_>>())?;
            asked += PIPELINE;
        }
        anyhow::Ok(asked)
    };
    let streams = (0..CLIENTS).map(|_| service.connect()).collect::<Result<Vec<_>>>()?;
    let asked = std::thread::scope(|scope| {
        let clients: Vec<_> =
            (0..).zip(streams).map(|(index, stream)| scope.spawn(move || talk(index, stream))).collect();
        clients
            .into_iter()
            .map(|client| client.join().map_err(|_| anyhow!("a client has panicked"))?)
            .sum::<Result<u64>>()
    });
    Ok(asked? as f64 / start.elapsed().as_secs_f64())
}

struct Client {
    stream: TcpStream,
    is_redis: bool,
}

impl Client {
    /// Each request is a key, and whether it is written. No two keys have the same value.
    fn ask(&mut self, requests: &[(u64, bool)]) -> Result<()> {
        let (mut asked, mut expected) = (String::new(), String::new());
        for (key, writes) in requests {
            let value = format!("{key:010}").repeat(VALUE_SIZE / 10);
            let (request, answer) = match (self.is_redis, writes) {
                (true, true) => (format!("SET {key} {value}\r\n"), "+OK\r\n".into()),
                (true, false) => (format!("GET {key}\r\n"), format!("${VALUE_SIZE}\r\n{value}\r\n")),
                (false, true) => (format!("set {key} 0 0 {VALUE_SIZE}\r\n{value}\r\n"), "STORED\r\n".into()),
                (false, false) => {
                    (format!("get {key}\r\n"), format!("VALUE {key} 0 {VALUE_SIZE}\r\n{value}\r\nEND\r\n"))
                }
            };
            asked += &request;
            expected += &answer;
        }
        exchange(&mut self.stream, &asked, &expected).context("a wrong answer")
    }
}
