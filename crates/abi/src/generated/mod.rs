//! Each architecture's numbers and layouts, as `canon-gen` read them from the headers.

#[rustfmt::skip]
pub mod constants;
#[rustfmt::skip]
#[allow(non_upper_case_globals)]
pub mod numbers;
#[rustfmt::skip]
pub mod structs;
