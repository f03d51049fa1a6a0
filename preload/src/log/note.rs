//! What a leader adds to a `Leave` record beyond the call's outputs.

#[derive(Clone, Copy)]
pub enum Note {
    Start,
    ProgramName,
    Outcome,
    Argument,
    Directory,
    Mapping,
    FileChange,
    OutsideChange,
    Extent,
    Contents,
    Word,
    ProcFile,
    Path,
    /// These four come between a write's two records, in a dispute.
    Dispute,
    Verdict,
    Spans,
    Slots,
    OwnBytes,
}
