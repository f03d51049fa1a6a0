//! Stands in for the RDMA transport when the feature is off, and says so.

use std::net::{IpAddr, SocketAddr};

use super::{Acceptor, Link};
use crate::Key;
use crate::error::Fault;

pub fn own_ip() -> Result<IpAddr, Fault> {
    Err(Fault::RdmaNotBuilt)
}

pub async fn dial(_: SocketAddr, _: &Key) -> Result<Box<dyn Link>, Fault> {
    Err(Fault::RdmaNotBuilt)
}

pub fn listen(_: SocketAddr, _: &Key) -> Result<Box<dyn Acceptor>, Fault> {
    Err(Fault::RdmaNotBuilt)
}
