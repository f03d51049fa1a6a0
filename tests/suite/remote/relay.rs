//! Passes one TCP connection on after a delay, and records it.

use anyhow::{Result, anyhow};
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::mpsc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

pub struct Relay {
    pub address: String,
    thread: JoinHandle<io::Result<Vec<u8>>>,
}

impl Relay {
    /// `delay` is added in each direction.
    pub fn start(target: &str, delay: Duration) -> Result<Self> {
        let (listener, target) = (TcpListener::bind("127.0.0.1:0")?, target.to_owned());
        let address = listener.local_addr()?.to_string();
        let thread = thread::spawn(move || {
            let (near, far) = (listener.accept()?.0, TcpStream::connect(target)?);
            let back = (far.try_clone()?, near.try_clone()?);
            thread::spawn(move || pass(back.0, back.1, delay));
            pass(near, far, delay)
        });
        Ok(Self { address, thread })
    }

    /// All that the connecting end sent, once it has closed.
    pub fn recording(self) -> Result<Vec<u8>> {
        Ok(self.thread.join().map_err(|_| anyhow!("the relay panicked"))??)
    }
}

fn pass(mut from: TcpStream, mut to: TcpStream, delay: Duration) -> io::Result<Vec<u8>> {
    to.set_nodelay(true)?;
    let (line, in_flight) = mpsc::channel::<(Instant, Vec<u8>)>();
    thread::spawn(move || {
        for (due, bytes) in in_flight {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            to.write_all(&bytes)?;
        }
        to.shutdown(Shutdown::Write)
    });
    let (mut recording, mut buffer) = (Vec::new(), vec![0; 1 << 16]);
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        recording.extend_from_slice(&buffer[..length]);
        let _ = line.send((Instant::now() + delay, buffer[..length].to_vec()));
    }
    Ok(recording)
}
