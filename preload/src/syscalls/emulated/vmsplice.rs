//! `vmsplice`, as a plain write or read on the pipe. The pipe gets a copy, where the kernel would lend it the pages.

use linux_raw_sys::general::*;

use super::steps::{Poll, Steps};
use crate::check::Outcome;
use crate::prelude::*;

pub fn run(steps: &mut Steps<'_, '_>, [fd, segments, count, flags, ..]: Arguments) -> Outcome {
    let flags = flags as u32;
    if flags & !(SPLICE_F_MOVE | SPLICE_F_NONBLOCK | SPLICE_F_MORE | SPLICE_F_GIFT) != 0 || count > UIO_MAXIOV.into() {
        return Ok(error(EINVAL));
    }
    // It fails with `EBADF` on anything but a pipe, as `vmsplice` does.
    checked(steps.make(numbers::fcntl, &[fd, F_GETPIPE_SZ.into()])?)?;
    let writes = checked(steps.make(numbers::fcntl, &[fd, F_GETFL.into()])?)? as u32 & O_ACCMODE != O_RDONLY;
    let (number, events) = if writes { (numbers::pwritev2, POLLOUT) } else { (numbers::preadv2, POLLIN) };
    let (may_wait, mut how) = (flags & SPLICE_F_NONBLOCK == 0, RWF_NOWAIT);
    // Unlike a write, it returns as soon as it has moved anything.
    loop {
        match checked(steps.make(number, &[fd, segments, count, u64::MAX, 0, how.into()])?) {
            // A FIFO lacks the flag, and so does any pipe before Linux 6.4.
            Err(Errno(EOPNOTSUPP)) if how != 0 => how = 0,
            Err(Errno(EAGAIN)) if may_wait => {}
            result => return Ok(raw(result)),
        }
        let poll = Poll { fd: fd as i32, events: events as u16, found: 0 };
        match checked(steps.poll(&mut [poll], (!may_wait).then_some(Duration::ZERO), [0; 2])?) {
            Ok(0) => return Ok(error(EAGAIN)),
            Err(Errno(EINTR)) => return Ok(RESTART_IF_ASKED),
            result => result?,
        };
    }
}
