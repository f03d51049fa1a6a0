//! A request arrives as it was sent, and a packet that no shim sends is refused.

use mvx_abi::handover::Obstacle;
use mvx_abi::request::{AfterSend, FileId, Header, Request};

#[test]
fn fields_survive() {
    for request in [
        Request::Doorbell,
        Request::Hello { build: u64::MAX - 1 },
        Request::FetchRange { file: FileId([1, u64::MAX]), start: 2, end: u64::MAX, is_lazy: true },
        Request::Refused { line: 3, argument: 4 },
        Request::DeclineHandover { obstacle: Obstacle::Semaphore },
        Request::RetrySend { then: AfterSend::Close },
    ] {
        let header = request.encode(7);
        assert_eq!((Request::decode(&header), header.log), (Some(request), 7));
    }
}

#[test]
fn unknown_kinds_and_values_are_refused() {
    for spoiled in [0, 8] {
        let mut header: Header = Request::RetrySend { then: AfterSend::Close }.encode(0);
        bytemuck::bytes_of_mut(&mut header)[spoiled] = 0xff;
        assert_eq!(Request::decode(&header), None);
    }
}
