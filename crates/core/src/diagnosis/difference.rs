//! Finds the argument, field or byte in which two records of the same call differ.

use mvx_abi::control::{Mismatch, MismatchSide, WINDOW};
use mvx_abi::record::{Head, MAX_PAYLOAD, Tag};
use mvx_abi::table::kinds::{Count, Kind, Shape};

use crate::stream::text::{self, Record};

pub struct Difference {
    pub argument: String,
    pub offset: Option<u64>,
    /// The leader's, and the follower's.
    pub values: [String; 2],
    pub suspects: Vec<u64>,
}

/// Every number that the byte at `at` may be a part of: in a pointer's own bytes, or in digits.
fn numbers_around(bytes: &[u8], at: usize) -> Vec<u64> {
    // A pointer that is printed as a string loses its two highest bytes, which are zero.
    let raw = (at.saturating_sub(5)..=at).filter_map(|start| {
        Some(bytes.get(start..start + 6)?.iter().rev().fold(0, |number, byte| number << 8 | u64::from(*byte)))
    });
    let written = [16, 10].into_iter().filter_map(|radix| {
        let (before, after) = bytes.split_at_checked(at)?;
        let is_digit = |byte: &&u8| char::from(**byte).is_digit(radix);
        let (start, end) =
            (before.iter().rev().take_while(is_digit).count(), after.iter().take_while(is_digit).count());
        u64::from_str_radix(str::from_utf8(&bytes[at - start..at + end]).ok()?, radix).ok()
    });
    written.chain(raw).collect()
}

pub fn find(leader: &Record<'_>, follower: &Record<'_>, evidence: &Mismatch) -> Difference {
    let (records, arguments) = ([leader, follower], leader.spec.arguments);
    let whole = |position: usize| Difference {
        argument: arguments.get(position).map_or("?", |argument| argument.name).into(),
        offset: None,
        values: records.map(|record| record.argument(position)),
        suspects: leader.enter.word(position).into_iter().collect(),
    };
    if let Some(position) =
        (0..arguments.len()).find(|position| leader.enter.word(*position) != follower.enter.word(*position))
    {
        return whole(position);
    }
    let sides = [&evidence.leader, &evidence.follower];
    let heads = sides.map(|side| Head(side.head));
    let Some(head) = heads.into_iter().filter(|head| head.tag() != Tag::End).min_by_key(|head| head.argument()) else {
        return whole(6);
    };
    let (difference, kind) = (whole(head.argument()), arguments.get(head.argument()).map(|argument| argument.kind()));
    if heads[0].with_length(0) != heads[1].with_length(0) {
        return difference;
    }
    let at = (evidence.difference as usize).min(MAX_PAYLOAD);
    let start = (evidence.window_start as usize).min(at);
    // The side's bytes from `from` in its frame on, as far as the window has them.
    let from = |side: &'_ MismatchSide, from: usize| {
        let length = Head(side.head).length().saturating_sub(start).min(WINDOW);
        from.checked_sub(start).and_then(|skipped| side.window[..length].get(skipped..)).unwrap_or_default().to_vec()
    };
    let difference = Difference { suspects: numbers_around(&from(sides[0], start), at - start), ..difference };
    let windows = |is_first: bool| {
        sides.map(|side| if is_first && start == 0 { "" } else { "..." }.to_owned() + &text::quoted(&from(side, start)))
    };
    match (head.tag(), kind.as_ref().and_then(text::layout)) {
        (Tag::Bytes, _) => {
            Difference { offset: Some((head.offset() + at) as u64), values: windows(head.offset() == 0), ..difference }
        }
        (Tag::Text, _) => Difference {
            argument: format!("{}[{}]", difference.argument, head.offset()),
            offset: Some((head.index() * MAX_PAYLOAD + at) as u64),
            values: windows(head.index() == 0),
            ..difference
        },
        (Tag::Lengths, _) => Difference {
            argument: format!("{}[{}].iov_len", difference.argument, head.offset() + at / 8),
            offset: None,
            values: sides.map(|side| {
                from(side, at & !7).first_chunk().map_or("none".into(), |word| u64::from_le_bytes(*word).to_string())
            }),
            ..difference
        },
        (Tag::Fields, Some(layout)) => {
            let size = 8 * layout.words();
            let starts = layout.fields.iter().scan(at / size * size, |next, field| {
                Some((std::mem::replace(next, *next + 8 * field.words()), field))
            });
            let Some((field_start, field)) = starts.take_while(|(field_start, _)| *field_start <= at).last() else {
                return difference;
            };
            let is_array = matches!(kind, Some(Kind::In(Shape { count, .. }) | Kind::Update(Shape { count, .. }, _)) if !matches!(count, Count::Fixed(1)));
            let index = if is_array { format!("[{}]", head.offset() + at / size) } else { String::new() };
            let values = sides.map(|side| text::field_value(field, &from(side, field_start.max(start))));
            let argument = format!("{}{index}.{}", difference.argument, field.name());
            Difference { argument, offset: None, values, ..difference }
        }
        _ => difference,
    }
}
