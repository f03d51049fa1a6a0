//! Puts real servers under load, and through their own ways of saving, reloading and upgrading.

use crate::Suite;
use crate::harness::{Mode, Place, Sandbox, Status, wait_until};
use crate::service::{LIGHTTPD, NGINX, REDIS, Server, Service, exchange, page};
use anyhow::{Result, anyhow, ensure};
use nix::sys::signal::{Signal, kill};
use std::fs;
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;

/// The upgrade execs `argv[0]`, which therefore has to be a path.
const NGINX_DAEMON: Server =
    Server::web("nginx-workers.conf", &["/usr/sbin/nginx", "-e", "stderr", "-p", "@DIR@", "-c", "server.conf"]);
const NGINX_WORKERS: Server = Server {
    command: &["nginx", "-e", "stderr", "-p", "@DIR@", "-c", "server.conf", "-g", "daemon off;"],
    ..NGINX_DAEMON
};
const APACHE_PREFORK: Server =
    Server::web("apache.conf", &["apache2", "-DFOREGROUND", "-DPREFORK", "-f", "@DIR@/server.conf"]);
const APACHE_EVENT: Server = Server::web("apache.conf", &["apache2", "-DFOREGROUND", "-f", "@DIR@/server.conf"]);
const REDIS_AOF: Server = Server { command: &["redis-server", "server.conf", "--appendonly", "yes"], ..REDIS };
const MEMCACHED: Server = Server {
    config: None,
    command: &["memcached", "-u", "nobody", "-t", "4", "-l", "127.0.0.1", "-p", "@PORT@"],
    clean_exits: &[0],
    greeting: ("version\r\n", "VERSION"),
};
const PROFTPD: Server = Server {
    config: Some("proftpd.conf"),
    command: &["proftpd", "--nodaemon", "-c", "@DIR@/server.conf"],
    clean_exits: &[0],
    greeting: ("", "220"),
};

pub fn register(suite: &mut Suite) {
    for (name, server) in [("lighttpd", LIGHTTPD), ("nginx", NGINX)] {
        suite.add("servers", name, move |sandbox, place| web(sandbox, &place.mode(), server));
        for policy in ["strict", "fast"] {
            suite.add("servers", &format!("{name}_{policy}"), move |sandbox, place| {
                web(sandbox, &place.mode().with(&["--policy", policy]), server)
            });
        }
    }
    suite.add_all(
        "servers",
        &[
            ("apache_prefork", |sandbox, place| web(sandbox, &place.mode(), APACHE_PREFORK)),
            ("apache_event", |sandbox, place| web(sandbox, &place.mode(), APACHE_EVENT)),
            ("nginx_workers", |sandbox, place| nginx_workers(sandbox, &place.mode())),
            ("nginx_upgrade", nginx_upgrade),
            ("redis", redis),
            ("redis_aof", redis_aof),
            ("memcached", memcached),
            ("proftpd", proftpd),
        ],
    );
}

fn curl(sandbox: &Sandbox, arguments: &[&str]) -> Result<String> {
    sandbox.bare("curl").args(["--silent", "--show-error", "--fail"]).args(arguments).output()
}

fn expect_body(sandbox: &Sandbox, arguments: &[&str], expected: &str) -> Result<()> {
    let body = curl(sandbox, arguments)?;
    ensure!(body == expected, "{arguments:?} gave {} wrong bytes: {body:.100}", body.len());
    Ok(())
}

/// More than a socket takes at once.
fn large_text() -> String {
    (0..800_000).map(|number| format!("{number:07}\n")).collect()
}

pub fn web(sandbox: &Sandbox, mode: &Mode, server: Server) -> Result<()> {
    let service = Service::start(sandbox, mode, server)?;
    let large = large_text();
    sandbox.write("site/large.txt", &large)?;
    expect_body(sandbox, &[&service.url("large.txt")], &large)?;
    let code =
        sandbox.bare("curl").args(["-s", "-o", "/dev/null", "-w", "%{http_code}", &service.url("no")]).output()?;
    ensure!(code == "404", "a missing page gave {code}");
    service.wrk(1)?;
    expect_body(sandbox, &[&service.url("index.html")], &page())?;
    service.stop()
}

fn make_certificate(sandbox: &Sandbox) -> Result<()> {
    let request = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -keyout key.pem -out cert.pem \
                   -subj /CN=test -addext subjectAltName=IP:127.0.0.1";
    sandbox.bare("openssl").args(request.split_whitespace()).output().map(drop)
}

fn expect_tls(sandbox: &Sandbox, service: &Service) -> Result<()> {
    let url = format!("https://127.0.0.1:{}/index.html?secure", service.tls_port);
    for version in ["1.2", "1.3"] {
        expect_body(sandbox, &["--cacert", "cert.pem", "--tls-max", version, &url], &page())?;
    }
    Ok(())
}

pub fn nginx_workers(sandbox: &Sandbox, mode: &Mode) -> Result<()> {
    make_certificate(sandbox)?;
    let service = Service::start(sandbox, mode, NGINX_WORKERS)?;
    service.wrk(1)?;
    expect_tls(sandbox, &service)?;

    sandbox.write("server.conf", sandbox.read("server.conf").replace("first edition", "second edition"))?;
    service.job.signal(Signal::SIGHUP)?;
    service.job.wait_until("the old workers to exit", || {
        Ok(sandbox.read("error.log").matches("exited with code 0").count() == 2)
    })?;
    expect_body(sandbox, &[&service.url("edition")], "second edition")?;
    expect_tls(sandbox, &service)?;
    service.stop()?;

    let logged = sandbox.read("access.log").matches("?secure").count();
    ensure!(logged == 4, "four requests were logged {logged} times");
    Ok(())
}

fn nginx_upgrade(sandbox: &Sandbox, place: Place) -> Result<()> {
    make_certificate(sandbox)?;
    let pid_file = sandbox.work().join("nginx.pid");
    let mut service = Service::spawn(sandbox, &place.mode(), NGINX_DAEMON)?;
    service.job.wait()?.expect(Status::Exited(0))?;
    let old = service.job.adopt(&pid_file)?;
    service.wait_until_up()?;

    kill(old.pid, Signal::SIGUSR2)?;
    service.job.wait_until("the old master to step aside", || Ok(!sandbox.read("nginx.pid.oldbin").is_empty()))?;
    let new = service.job.adopt(&pid_file)?;
    ensure!(new.pid != old.pid, "no new master started");
    kill(old.pid, Signal::SIGQUIT)?;
    wait_until("the old master to exit", || Ok(!old.is_alive()))?;

    service.wrk(1)?;
    expect_tls(sandbox, &service)?;
    kill(new.pid, Signal::SIGTERM)?;
    wait_until("the new master to exit", || Ok(!new.is_alive()))?;
    service.stop()
}

pub fn redis_cli(sandbox: &Sandbox, service: &Service, command: &str) -> Result<String> {
    sandbox
        .bare("redis-cli")
        .args(["-h", "127.0.0.1", "-p", &service.port.to_string()])
        .args(command.split(' '))
        .output()
}

/// Starts a job in the background, and waits until INFO has `done` and no error.
fn redis_background(sandbox: &Sandbox, service: &Service, command: &str, done: &str) -> Result<()> {
    let answer = redis_cli(sandbox, service, command)?;
    ensure!(answer.contains("started"), "{command} gave {answer}");
    service.job.wait_until(done, || {
        let info = redis_cli(sandbox, service, "INFO")?;
        ensure!(!info.contains("_status:err"), "{command} failed:\n{info}");
        Ok(info.contains(done))
    })
}

/// Stops the server, and checks what a bare one recovers from its files.
fn expect_counter(sandbox: &Sandbox, service: Service, server: Server, expected: &str) -> Result<()> {
    service.stop()?;
    let service = Service::start(sandbox, &Mode::Bare, server)?;
    let counter = redis_cli(sandbox, &service, "GET counter")?;
    ensure!(counter.trim() == expected, "the counter is {counter:?} instead of {expected}");
    service.stop()
}

fn redis(sandbox: &Sandbox, place: Place) -> Result<()> {
    let service = Service::start(sandbox, &place.mode(), REDIS)?;
    service.redis_benchmark(5000)?;
    redis_cli(sandbox, &service, "-r 100 INCR counter")?;
    redis_background(sandbox, &service, "BGSAVE", "rdb_bgsave_in_progress:0")?;
    expect_counter(sandbox, service, REDIS, "100")
}

fn redis_aof(sandbox: &Sandbox, place: Place) -> Result<()> {
    let service = Service::start(sandbox, &place.mode(), REDIS_AOF)?;
    redis_cli(sandbox, &service, "-r 100 INCR counter")?;
    service.redis_benchmark(5000)?;
    redis_background(sandbox, &service, "BGREWRITEAOF", "aof_rewrite_in_progress:0")?;
    redis_cli(sandbox, &service, "-r 50 INCR counter")?;
    expect_counter(sandbox, service, REDIS_AOF, "150")
}

fn memcached(sandbox: &Sandbox, place: Place) -> Result<()> {
    const CLIENTS: usize = 8;
    const ROUNDS: usize = 200;
    let client = |id: usize, mut stream: TcpStream| {
        (0..ROUNDS).try_for_each(|round| {
            let (key, value) = (format!("key-{id}-{round}"), "v".repeat(round * 7 + 1));
            let size = value.len();
            let add = format!("append shared 0 0 1 noreply\r\nx\r\nset {key} 0 0 {size}\r\n{value}\r\n");
            exchange(&mut stream, &add, "STORED\r\n")?;
            exchange(&mut stream, &format!("get {key}\r\n"), &format!("VALUE {key} 0 {size}\r\n{value}\r\nEND\r\n"))
        })
    };
    let service = Service::start(sandbox, &place.mode(), MEMCACHED)?;
    exchange(&mut service.connect()?, "set shared 0 0 0\r\n\r\n", "STORED\r\n")?;
    let streams = (0..CLIENTS).map(|_| service.connect()).collect::<Result<Vec<_>>>()?;
    let clients: Vec<_> =
        streams.into_iter().enumerate().map(|(id, stream)| std::thread::spawn(move || client(id, stream))).collect();
    for client in clients {
        client.join().map_err(|_| anyhow!("a client panicked"))??;
    }
    exchange(&mut service.connect()?, "get shared\r\n", &format!("VALUE shared 0 {}\r\n", CLIENTS * ROUNDS))?;
    exchange(&mut service.connect()?, "stats\r\n", "STAT pid")?;
    service.stop()
}

fn proftpd(sandbox: &Sandbox, place: Place) -> Result<()> {
    let service = Service::start(sandbox, &place.mode(), PROFTPD)?;
    fs::set_permissions(sandbox.work().join("site"), fs::Permissions::from_mode(0o777))?;
    let url = |name: &str| format!("ftp://127.0.0.1:{}/{name}", service.port);
    let large = large_text();
    sandbox.write("upload.txt", &large)?;
    curl(sandbox, &["--upload-file", "upload.txt", &url("")])?;
    ensure!(sandbox.read("site/upload.txt") == large, "the upload arrived changed");
    expect_body(sandbox, &[&url("upload.txt")], &large)?;
    let listing = curl(sandbox, &[&url("")])?;
    ensure!(listing.contains("index.html") && listing.contains("upload.txt"), "wrong listing:\n{listing}");
    service.stop()
}
