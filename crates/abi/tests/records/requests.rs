//! Calls as a program means them, and as it lays them out in its memory.

use mvx_abi::Call;
use mvx_abi::generated::constants::{AF_INET, AF_INET6, AF_NETLINK, AF_PACKET, AF_UNIX, O_DIRECTORY};
use mvx_abi::generated::numbers;
use mvx_abi::generated::structs::{CMSGHDR, MSGHDR};
use mvx_abi::memory::Memory;
use mvx_abi::record::MAX_PAYLOAD;
use mvx_abi::table::kinds::Kind;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::fake::Fake;
use crate::structs;

#[derive(Clone, Debug)]
pub enum Request {
    Write(Vec<u8>),
    Gather(Vec<Vec<u8>>),
    Send { to: Address, parts: Vec<Vec<u8>>, control: Vec<Vec<u8>> },
    Connect(Address),
    Open(String),
    Exec(String, Vec<String>),
    Structs(structs::Argument, u32),
}

/// The bytes of a socket address, with `None` for those that the kernel ignores.
pub type Address = Vec<Option<u8>>;

pub fn bytes() -> impl Strategy<Value = Vec<u8>> {
    vec(any::<u8>(), 1..50)
}

fn address() -> impl Strategy<Value = Address> {
    (0..6, vec(any::<u8>(), 26), "[a-z/]{1,40}").prop_map(|(form, bytes, path)| {
        let (family, padding, body, unread) = match form {
            0 => (AF_INET, 0, bytes[..6].to_vec(), 8),
            1 => (AF_INET6, 0, bytes, 0),
            2 => (AF_UNIX, 0, [path.as_bytes(), &[0]].concat(), 30),
            3 => (AF_UNIX, 0, [&[0, 0], &bytes[..]].concat(), 0),
            4 => (AF_NETLINK, 2, bytes[..8].to_vec(), 0),
            _ => (AF_PACKET, 0, bytes[..18].to_vec(), 0),
        };
        let family = (family.canonical() as u16).to_le_bytes().map(Some);
        [family.to_vec(), vec![None; padding], body.into_iter().map(Some).collect(), vec![None; unread]].concat()
    })
}

pub fn request() -> impl Strategy<Value = Request> {
    let read = structs::arguments(|kind| if let Kind::In(it) | Kind::Update(it, _) = kind { Some(it) } else { None });
    let long = (MAX_PAYLOAD - 1..MAX_PAYLOAD + 2).prop_map(|length| "x".repeat(length));
    let word = prop_oneof![9 => "[ -~]{0,20}", 1 => long];
    prop_oneof![
        1 => (bytes(), select(&[1, 2000])).prop_map(|(bytes, times)| Request::Write(bytes.repeat(times))),
        1 => vec(bytes(), 1..20).prop_map(Request::Gather),
        1 => (address(), vec(bytes(), 0..3), vec(bytes(), 0..3))
            .prop_map(|(to, parts, control)| Request::Send { to, parts, control }),
        1 => address().prop_map(Request::Connect),
        1 => "[ -~]{0,200}".prop_map(Request::Open),
        1 => ("[a-z/]{1,20}", vec(word, 0..5)).prop_map(|(path, words)| Request::Exec(path, words)),
        3 => (select(read), any::<u32>()).prop_map(|(argument, seed)| Request::Structs(argument, seed)),
    ]
}

impl<const A: usize> Fake<A> {
    pub fn make(&self, request: &Request) -> Call {
        let fd = self.int(3);
        match request {
            Request::Write(data) => self.call(numbers::write, &[fd, self.data(data), data.len() as u64]),
            Request::Gather(parts) => self.call(numbers::writev, &[fd, self.parts(parts), self.int(parts.len())]),
            Request::Send { to, parts, control } => {
                let name = (self.address(to), to.len());
                let header = self.message(name, (self.parts(parts), parts.len()), self.control(control));
                self.call(numbers::sendmsg, &[fd, header, self.int(0)])
            }
            Request::Connect(to) => self.call(numbers::connect, &[fd, self.address(to), self.int(to.len())]),
            Request::Open(path) => {
                self.call(numbers::openat, &[fd, self.text(path), self.int(O_DIRECTORY.on(Self::ARCH) as usize)])
            }
            Request::Exec(path, words) => {
                let list = words
                    .iter()
                    .map(|word| self.text(word))
                    .chain([0])
                    .flat_map(|it| it.to_le_bytes()[..Self::ARCH.word()].to_vec())
                    .collect();
                self.call(numbers::execve, &[self.text(path), self.map(list, false), 0])
            }
            Request::Structs(argument, seed) => argument.call(argument.fill(self, *seed)),
        }
    }

    pub fn parts(&self, parts: &[Vec<u8>]) -> u64 {
        self.iovec(parts.iter().map(|part| (self.data(part), part.len())))
    }

    fn address(&self, bytes: &Address) -> u64 {
        let address = self.room(bytes.len());
        for (at, byte) in (address..).zip(bytes).filter_map(|(at, byte)| Some((at, (*byte)?))) {
            self.write(at, &[byte]).unwrap();
            self.mark(at, 1);
        }
        address
    }

    /// Control messages with this data, and their length.
    pub fn control(&self, items: &[Vec<u8>]) -> (u64, usize) {
        let header = CMSGHDR.size(Self::ARCH);
        let space = |item: &Vec<u8>| (header + item.len()).next_multiple_of(Self::ARCH.word());
        let length = items.iter().map(space).sum();
        let start = self.room(length);
        let mut at = start;
        for item in items {
            let fields = [("cmsg_len", (header + item.len()) as u64), ("cmsg_level", 1), ("cmsg_type", 2)];
            self.write(at, &[&self.lay_out(CMSGHDR, &fields)[..], item].concat()).unwrap();
            self.mark(at, header + item.len());
            at += space(item) as u64;
        }
        (start, length)
    }

    /// A `msghdr`, with room after it to be an `mmsghdr`.
    pub fn message(&self, name: (u64, usize), segments: (u64, usize), control: (u64, usize)) -> u64 {
        let fields = [
            ("msg_name", name.0),
            ("msg_namelen", name.1 as u64),
            ("msg_iov", segments.0),
            ("msg_iovlen", segments.1 as u64),
            ("msg_control", control.0),
            ("msg_controllen", control.1 as u64),
        ];
        self.map([self.lay_out(MSGHDR, &fields), self.noise(8)].concat(), true)
    }
}
