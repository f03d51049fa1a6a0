//! TLS over RDMA.
