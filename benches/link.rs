//! Round trip and throughput of each transport, between two threads that each have a runtime of their own.

use std::sync::mpsc;
use std::thread;

use bytes::Bytes;
use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use mvx_link::{Key, Listener, Receiver, Sender, Transport, connect};
use tokio::runtime::{Builder, Runtime};

const TRANSPORTS: &[Transport] = &[
    Transport::Tcp,
    Transport::Quic,
    #[cfg(feature = "rdma")]
    Transport::Rdma,
];
const SMALL: usize = 64;
const LARGE: usize = 16 << 10;
const PER_BATCH: usize = 16;
const BATCHES: usize = 16;

/// Whether to answer, and a payload.
type Message = (bool, Bytes);

fn runtime() -> Runtime {
    Builder::new_current_thread().enable_all().build().unwrap()
}

async fn answer(mut listener: Listener) {
    let (mut sender, mut receiver) = listener.accept().await.unwrap().split();
    while let Some((wanted, _)) = receiver.recv::<Message>().await.unwrap() {
        if wanted {
            sender.send(&()).await.unwrap();
        }
    }
}

async fn ask(sender: &mut Sender, receiver: &mut Receiver, payload: &Bytes) {
    sender.send(&(true, payload)).await.unwrap();
    assert_eq!(receiver.recv().await.unwrap(), Some(()));
}

fn measure(criterion: &mut Criterion, transport: Transport) {
    let key = Key::generate().unwrap();
    let (tell, told) = mpsc::channel();
    let peer_key = key.clone();
    let peer = thread::spawn(move || {
        runtime().block_on(async {
            let local = format!("{}:0", mvx_link::own_ip(transport).unwrap());
            let listener = Listener::bind(transport, &local, &peer_key).await.unwrap();
            tell.send(listener.local_addr().to_string()).unwrap();
            answer(listener).await;
        });
    });
    let runtime = runtime();
    let (mut sender, mut receiver) = runtime.block_on(connect(transport, &told.recv().unwrap(), &key)).unwrap().split();
    let (small, large) = (Bytes::from(vec![1; SMALL]), Bytes::from(vec![1; LARGE]));

    let mut group = criterion.benchmark_group(transport.to_string());
    group.bench_function("round_trip", |bencher| {
        bencher.iter(|| runtime.block_on(ask(&mut sender, &mut receiver, &small)));
    });
    group.throughput(Throughput::Bytes((BATCHES * PER_BATCH * LARGE) as u64));
    group.bench_function("throughput", |bencher| {
        bencher.iter(|| {
            runtime.block_on(async {
                for _ in 0..BATCHES {
                    (0..PER_BATCH).for_each(|_| sender.queue(&(false, &large)).unwrap());
                    sender.flush().await.unwrap();
                }
                ask(&mut sender, &mut receiver, &small).await;
            });
        });
    });
    group.finish();
    runtime.block_on(sender.close()).unwrap();
    peer.join().unwrap();
}

fn transports(criterion: &mut Criterion) {
    TRANSPORTS.iter().for_each(|&transport| measure(criterion, transport));
}

criterion_group!(benches, transports);
criterion_main!(benches);
