//! A TCP stream tuned to carry a link, whose shutdown waits for delivery.

use std::io::{self, IoSlice};
use std::os::fd::AsRawFd;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite, BufReader, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{Sleep, sleep};

use crate::tls::Wire;

/// rustls alone would read 4 KiB per system call.
const READ_BUFFER: usize = 64 << 10;
/// An idle connection to a host that has vanished fails after 30 s.
const KEEPALIVE: TcpKeepalive =
    TcpKeepalive::new().with_time(Duration::from_secs(10)).with_interval(Duration::from_secs(5)).with_retries(4);
/// The kernel has no event for "everything is acknowledged", so a shutdown asks at this interval.
const DELIVERY_POLL: Duration = Duration::from_millis(2);

pub struct Socket {
    stream: BufReader<TcpStream>,
    /// Set once the shutdown has begun.
    next_check: Option<Pin<Box<Sleep>>>,
}

impl Socket {
    pub fn new(stream: TcpStream) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        SockRef::from(&stream).set_tcp_keepalive(&KEEPALIVE)?;
        Ok(Self { stream: BufReader::with_capacity(READ_BUFFER, stream), next_check: None })
    }

    fn delivered(&self) -> io::Result<bool> {
        let stream = self.stream.get_ref();
        // Asked first: a connection that ends well between the two questions must not count as reset.
        let connected = stream.peer_addr().is_ok();
        match unacknowledged(stream)? {
            // The FIN counts as one, and carries nothing: TLS has its own end.
            0 | 1 => Ok(true),
            _ if connected => Ok(false),
            _ => Err(io::ErrorKind::ConnectionReset.into()),
        }
    }
}

#[allow(unsafe_code)]
fn unacknowledged(stream: &TcpStream) -> io::Result<libc::c_int> {
    let mut count: libc::c_int = 0;
    // SAFETY: the descriptor is open while `stream` is borrowed, and this request writes one int, to `count`.
    match unsafe { libc::ioctl(stream.as_raw_fd(), libc::TIOCOUTQ, &raw mut count) } {
        0 => Ok(count),
        _ => Err(io::Error::last_os_error()),
    }
}

impl Wire for Socket {}

impl AsyncRead for Socket {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, buf)
    }
}

impl AsyncWrite for Socket {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, buf)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(cx, bufs)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    /// Closing a socket that has unread input resets it and discards its unsent output, hence the wait.
    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        loop {
            match &mut self.next_check {
                Some(timer) => ready!(timer.as_mut().poll(cx)),
                None => ready!(Pin::new(&mut self.stream).poll_shutdown(cx))?,
            }
            self.next_check = Some(Box::pin(sleep(DELIVERY_POLL)));
            if self.delivered()? {
                return Poll::Ready(Ok(()));
            }
        }
    }
}
