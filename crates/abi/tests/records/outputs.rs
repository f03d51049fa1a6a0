//! What the leader's kernel wrote arrives in a follower's own buffers, in its own layout.

use mvx_abi::Call;
use mvx_abi::arch::FieldKind;
use mvx_abi::canonical::{self, Replay};
use mvx_abi::generated::numbers;
use mvx_abi::generated::structs::MSGHDR;
use mvx_abi::memory::{Memory, read_field};
use mvx_abi::record::Frame;
use mvx_abi::table::kinds::Kind;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;

use crate::fake::{Fake, each_arch, each_pair};
use crate::requests::bytes;
use crate::structs;

fn replay(leader: &impl Memory, (asked, ran): (Call, Call), result: usize, follower: &impl Memory, own: Call) {
    let mut replay = Replay::default();
    let mut sink = |frame: Frame<'_>| replay.apply(follower, &own, frame).unwrap();
    canonical::outputs(leader, &asked, &ran, result as i64, &mut sink);
}

fn values<M: Memory>(memory: &M, argument: &structs::Argument, address: u64) -> Vec<Vec<u8>> {
    let bytes = memory.read(address, argument.size(M::ARCH)).unwrap();
    let values = argument.fields(M::ARCH).map(|(field, offset)| {
        let place = &bytes[offset..][..field.size(M::ARCH)];
        match field.kind {
            FieldKind::Bytes => place.to_vec(),
            FieldKind::Text => place.split(|byte| *byte == 0).next().unwrap().to_vec(),
            _ => read_field(M::ARCH, field, &bytes[offset - field.offset(M::ARCH)..]).to_le_bytes().into(),
        }
    });
    values.collect()
}

fn filled<const L: usize, const F: usize>(leader: Fake<L>, follower: Fake<F>, it: &structs::Argument, seed: u32) {
    let (source, target) = (it.fill(&leader, seed), follower.room(it.size(Fake::<F>::ARCH)));
    let call = it.call(source);
    replay(&leader, (call, call), it.elements(), &follower, it.call(target));
    assert_eq!(values(&follower, it, target), values(&leader, it, source), "{}", call.spec.name);
}

fn scattered<const L: usize, const F: usize>(leader: Fake<L>, follower: Fake<F>, parts: &[Vec<u8>], got: usize) {
    let rooms: Vec<_> = parts.iter().map(|part| (follower.room(part.len()), part.len())).collect();
    let contents = || rooms.iter().flat_map(|room| follower.view(room.0, room.1)).copied().collect::<Vec<_>>();
    let expected = [&parts.concat()[..got], &contents()[got..]].concat();
    let call = leader.call(numbers::readv, &[0, leader.parts(parts), parts.len() as u64]);
    let own = follower.call(numbers::readv, &[0, follower.iovec(rooms.clone()), parts.len() as u64]);
    replay(&leader, (call, call), got, &follower, own);
    assert_eq!(contents(), expected);
}

/// The kernel cuts an address to the room given, and reports its whole length.
fn accepted<const L: usize, const F: usize>(leader: Fake<L>, follower: Fake<F>, address: &[u8], room: usize) {
    let int = |value: usize| (value as u32).to_le_bytes().to_vec();
    let asked = leader.call(numbers::accept4, &[3, leader.room(room), leader.data(&int(room)), 0]);
    let ran = leader.call(numbers::accept4, &[3, leader.data(address), leader.data(&int(address.len())), 0]);
    let own = follower.call(numbers::accept4, &[3, follower.room(room), follower.map(int(room), true), 0]);
    replay(&leader, (asked, ran), 4, &follower, own);
    let kept = room.min(address.len());
    assert_eq!(follower.view(own.arguments[1], kept), &address[..kept]);
    assert_eq!(follower.view(own.arguments[2], 4), int(address.len()));
}

fn received<const L: usize, const F: usize>(leader: Fake<L>, follower: Fake<F>, parts: [&[u8]; 2], items: &[Vec<u8>]) {
    let [name, data] = parts;
    let control = leader.control(items);
    let header = leader.message((leader.data(name), name.len()), (leader.parts(&[data.into()]), 1), control);
    let rooms = [128, data.len(), 512].map(|length| (follower.room(length), length));
    let own_header = follower.message(rooms[0], (follower.iovec([rooms[1]]), 1), rooms[2]);
    let call = leader.call(numbers::recvmsg, &[3, header, 0]);
    replay(&leader, (call, call), data.len(), &follower, follower.call(numbers::recvmsg, &[3, own_header, 0]));

    assert_eq!([follower.view(rooms[0].0, name.len()), follower.view(rooms[1].0, data.len())], parts);
    for field in ["msg_namelen", "msg_flags"].map(|name| MSGHDR.field(name)) {
        let expected = read_field(Fake::<L>::ARCH, field, leader.view(header, usize::MAX));
        assert_eq!(read_field(Fake::<F>::ARCH, field, follower.view(own_header, usize::MAX)), expected);
    }
    follower.meaningful.take();
    let expected = follower.control(items);
    let length = read_field(Fake::<F>::ARCH, MSGHDR.field("msg_controllen"), follower.view(own_header, usize::MAX));
    assert_eq!(length, expected.1 as u64);
    for at in follower.meaningful.take() {
        assert_eq!(follower.view(at - expected.0 + rooms[2].0, 1), follower.view(at, 1));
    }
}

#[test]
fn every_written_struct_keeps_its_values() {
    let written =
        structs::arguments(|kind| if let Kind::Out(it) | Kind::Update(_, it) = kind { Some(it) } else { None });
    assert!(written.len() > 20);
    for (argument, seed) in written.iter().cycle().zip(0..4 * written.len() as u32) {
        each_pair!(filled(argument, seed));
    }
}

proptest! {
    #![proptest_config(crate::config())]

    #[test]
    fn a_short_read_fills_only_its_part(parts in vec(bytes(), 1..6), got: Index) {
        each_pair!(scattered(&parts, got.index(parts.concat().len() + 1)));
    }

    #[test]
    fn an_address_is_cut_to_its_room(address in bytes(), room in 0..60usize) {
        each_pair!(accepted(&address, room));
    }

    #[test]
    fn a_message_arrives_whole(name in bytes(), data in bytes(), items in vec(bytes(), 0..4)) {
        each_pair!(received([&name, &data], &items));
    }
}
