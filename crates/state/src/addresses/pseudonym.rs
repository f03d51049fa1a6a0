//! The keyed pseudonym that a log gets in the place of an address.
//!
//! Each digit depends only on those up to it, so an address that two writes share gets the same pseudonym as a whole
//! one. It shows how many leading digits two addresses have in common, and nothing of their values.

use mvx_abi::relaxation::Span;

use super::difference::radix;

/// Writes the pseudonym of `span` of `text` over the same bytes of `masked`. `hash` is keyed.
pub fn mask(text: &[u8], span: Span, masked: &mut [u8], hash: impl Fn(&[u8]) -> [u8; 32]) -> Option<()> {
    let (digits, radix) = (text.get(span.range())?, radix(span.form()?));
    let has_capitals = digits.iter().any(u8::is_ascii_uppercase);
    let mut before = 0;
    for (place, digit) in masked.get_mut(span.range())?.iter_mut().zip(digits) {
        let digit = char::from(*digit).to_digit(radix)?;
        // The digits are sorted by these keys. The first is not zero, so that the length is the same as a number too.
        let (keys, least) = (hash(&(before << 8 | u64::from(radix)).to_le_bytes()), u32::from(before == 0));
        let key = |digit: u32| (keys.as_chunks::<2>().0[digit as usize], digit);
        let rank = (least..radix).filter(|other| key(*other) < key(digit)).count() as u32;
        let new = char::from_digit(least + rank, radix)? as u8;
        *place = if has_capitals { new.to_ascii_uppercase() } else { new };
        before = before * u64::from(radix) + u64::from(digit);
    }
    Some(())
}
