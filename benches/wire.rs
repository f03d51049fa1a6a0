//! Measures the bytes that cross the network for each request of a 4 KB page, with and without `static`.
//!
//! `cargo bench --bench wire -- [lighttpd|nginx]... [--requests N]`, as root.

#[allow(dead_code, reason = "the suite uses the rest")]
#[path = "../tests/suite/remote/hosts.rs"]
mod hosts;
#[allow(dead_code, reason = "the other benchmarks use the rest")]
mod measure;

use anyhow::Result;
use hosts::TwoHosts;
use measure::{Arguments, harness, service, workload};

fn main() -> Result<()> {
    let arguments = Arguments::parse(&["lighttpd", "nginx"], &[("--requests", "2000")])?;
    let requests = arguments.number("--requests")?;
    println!("server    transport  policy  shipped  static  ratio");
    for name in arguments.subjects() {
        for (transport, policy) in [("tcp", "safe"), ("tcp", "fast"), ("quic", "safe"), ("quic", "fast")] {
            let sandbox = harness::Sandbox::new()?;
            let hosts = TwoHosts::new(&sandbox, transport)?;
            hosts.publish_pages(&sandbox, requests)?;
            let measure = |options: &[&str]| {
                let mode = hosts.daemon.mode().with(&["--policy", policy]).with(options);
                let service = service::Service::start(&sandbox, &mode, workload(name).0)?;
                let traffic = hosts.traffic_per_request(&service, requests, requests)?;
                service.stop().map(|()| traffic)
            };
            let (shipped, own) = (measure(&[])?, measure(&["--static", "site"])?);
            println!("{name:9} {transport:10} {policy:6} {shipped:8} {own:7} {:6.1}", shipped as f64 / own as f64);
        }
    }
    Ok(())
}
