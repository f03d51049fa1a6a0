//! The start of each argument of one record, however long the record is.

use mvx_abi::record::{Frame, Head, Tag};
use mvx_abi::table::Spec;
use mvx_abi::table::kinds::{Kind, PATH_MAX};

use crate::stream::text;

const MAX_BYTES: usize = 64;
const MAX_STRING: usize = 256;
const MAX_ELEMENTS: usize = 8;
const MAX_PARTS: usize = 32;

/// A string, a buffer, or a run of structs.
struct Part {
    head: Head,
    payload: Vec<u8>,
    is_cut: bool,
}

#[derive(Default)]
pub struct Arguments {
    parts: [Vec<Part>; 6],
    /// How many parts each has, shown or not.
    counts: [usize; 6],
}

impl Arguments {
    pub fn add(&mut self, spec: &Spec, Frame { head, payload }: Frame<'_>) {
        let Some(argument) = spec.arguments.get(head.argument()) else { return };
        let (parts, count) = (&mut self.parts[head.argument()], &mut self.counts[head.argument()]);
        let limit = match (head.tag(), argument.kind()) {
            (Tag::Bytes | Tag::Address, Kind::Text(_) | Kind::Address(_)) => PATH_MAX,
            (Tag::Fields, kind) if let Some(layout) = text::layout(&kind) => MAX_ELEMENTS * 8 * layout.words(),
            (Tag::Text | Tag::Address, _) => MAX_STRING,
            (Tag::Bytes | Tag::Control | Tag::Fault, _) => MAX_BYTES,
            _ => return,
        };
        let continues = if head.tag() == Tag::Text { head.index() != 0 } else { head.offset() != 0 };
        if !continues {
            *count = count.saturating_add(1);
            parts.extend((*count <= MAX_PARTS).then(|| Part { head, payload: Vec::new(), is_cut: false }));
        }
        if let Some(part) = parts.last_mut().filter(|part| *count <= MAX_PARTS && part.head.tag() == head.tag()) {
            let room = limit.saturating_sub(part.payload.len());
            part.payload.extend(payload.iter().take(room));
            part.is_cut |= payload.len() > room;
        }
    }

    /// `None` if the record holds nothing of the argument.
    pub fn text(&self, spec: &Spec, position: usize) -> Option<String> {
        let (argument, parts, count) = (spec.arguments.get(position)?, &self.parts[position], self.counts[position]);
        // An environment is long, and often holds secrets.
        if argument.name == "envp" {
            return Some(format!("[{count} variables]"));
        }
        let shown = parts.iter().filter_map(|part| {
            Some(text::part(spec, Frame::new(part.head, &part.payload))? + if part.is_cut { "..." } else { "" })
        });
        let mut shown: Vec<_> = shown.chain((count > MAX_PARTS).then(|| "...".into())).collect();
        let is_array =
            |part: &Part| text::layout(&argument.kind()).is_some_and(|of| part.payload.len() > 8 * of.words());
        if shown.len() > 1 || matches!(argument.kind(), Kind::Texts) || parts.iter().any(is_array) {
            return Some(format!("[{}]", shown.join(", ")));
        }
        shown.pop()
    }
}
