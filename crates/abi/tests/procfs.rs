//! Masking takes every address out of a file of `/proc`, and merging gives a variant its own.

use mvx_abi::procfs::AddressFile;

fn text(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes).unwrap()
}

fn smaps(entries: &[(&str, &str, u32, u32)]) -> Vec<u8> {
    let entry = |(range, name, size, rss): &(&str, &str, u32, u32)| {
        format!("{range} rw-p 00000000 00:00 0 {name}\nSize: {size:4} kB\nRss: {rss:4} kB\nVmFlags: rd wr\n")
    };
    entries.iter().map(entry).collect::<String>().into()
}

#[test]
fn only_the_addresses_of_a_map_are_masked() {
    let masked = AddressFile::Smaps.mask(&smaps(&[("7f12-7f13", "/abc", 4, 4)]));
    assert_eq!(text(masked), text(smaps(&[("0000-0000", "/abc", 4, 4)])));
    assert_eq!(text(AddressFile::NumaMaps.mask(b"7fab default anon=12\n")), "0000 default anon=12\n");
    assert_eq!(text(AddressFile::Syscall.mask(b"12 0x3 0x7fff\n")), "12 0x0 0x0000\n");
}

#[test]
fn a_name_cannot_shift_the_fields_of_stat() {
    let line = |address: &dyn Fn(u32) -> u32, counter: u32| {
        let field = |number| if matches!(number, 26..=30 | 45..=51) { address(number) } else { counter + number };
        format!("7 (a) 1\n2 (b) {}\n", Vec::from_iter((3..=52).map(|number| field(number).to_string())).join(" "))
    };
    let masked = AddressFile::Stat.mask(line(&|number| 5000 + number, 100).as_bytes());
    assert_eq!(text(masked.clone()), line(&|_| 0, 100));
    let own = line(&|number| 70000 + number, 200);
    assert_eq!(text(AddressFile::Stat.merge(&masked, own.as_bytes())), line(&|number| 70000 + number, 100));
}

#[test]
fn merged_mappings_have_own_addresses_and_the_leaders_sums() {
    let leaders = smaps(&[("10-20", "", 8, 1), ("20-30", "", 8, 2), ("30-40", "/file", 4, 4), ("40-50", "", 16, 8)]);
    let own = smaps(&[("a0-b0", "", 16, 99), ("b0-c0", "/copy", 4, 99), ("c0-d0", "", 8, 99), ("d0-e0", "", 8, 99)]);
    let expected = smaps(&[
        ("a0-b0", "", 16, 8),
        ("b0-c0", "/copy", 4, 0),
        ("c0-d0", "", 8, 1),
        ("d0-e0", "", 8, 2),
        ("00-00", "/file", 4, 4),
    ]);
    assert_eq!(text(AddressFile::Smaps.merge(&AddressFile::Smaps.mask(&leaders), &own)), text(expected));
}
