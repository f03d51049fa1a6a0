//! A comparison as a table.

use std::fmt;

use crate::Comparison;

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (label, build) in ["A", "B"].iter().zip(&self.builds) {
            write!(f, "{label}: {} ({}, {} functions", build.path.escape_debug(), build.arch, build.functions)?;
            build.structs.iter().try_for_each(|structs| write!(f, ", {structs} structs"))?;
            writeln!(f, ")")?;
        }
        write!(f, "\n{:<24}{:>9}{:>9}{:>9}", "", "in both", "differ", "share")?;
        let rows = [
            ("function offset", Some(&self.function_offsets)),
            ("function's lowest byte", Some(&self.function_low_bytes)),
            ("struct layout", self.struct_layouts.as_ref()),
        ];
        for (label, share) in rows {
            let count = |count: Option<usize>| count.map_or("-".into(), |count| count.to_string());
            let (compared, different) = share.map(|share| (share.compared, share.different)).unzip();
            let percent = share.and_then(|share| share.percent).map_or("-".into(), |percent| format!("{percent:.1}%"));
            write!(f, "\n{label:<24}{:>9}{:>9}{percent:>9}", count(compared), count(different))?;
        }
        if !self.notes.is_empty() {
            writeln!(f)?;
        }
        self.notes.iter().try_for_each(|note| write!(f, "\nnote: {note}"))
    }
}
