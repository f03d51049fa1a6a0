//! Serves the shims' requests about mapped files, and exchanges their contents with a follower's host.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::OwnedFd;

use mvx_abi::request::{FileId, IS_COPIED, IS_NEW, IS_WRITTEN, Presence, Purpose, Request};
use nix::errno::Errno;
use serde::{Deserialize, Serialize};

use super::control::{Message, Replier, errno};
use crate::broker::file_copy::Reason;
use crate::broker::file_source::{Contents, Source};
use crate::broker::mapped_files::{Holder, LINK, MappedFile, MappedFiles};
use crate::model::{LogId, VariantId};
use crate::os::proc::descriptor_path;
use crate::stream::Logs;

/// What the two hosts say to each other. Each message about a file comes before the record that needs it.
#[derive(Serialize, Deserialize)]
pub enum FileMessage {
    /// The leader of this process has mapped the file.
    Mapped {
        process: LogId,
        file: [u64; 2],
    },
    /// Answered with `Stored`.
    Pushed {
        file: [u64; 2],
        contents: Contents,
        reason: Reason,
        serial: u64,
    },
    /// Answers the oldest `Wanted`, with nothing if the file cannot be read.
    Fetched(Option<Contents>),
    /// With `needs_bytes`, here and below, this host's static file differs, so references are of no use.
    Stored {
        serial: u64,
        needs_bytes: bool,
    },
    Wanted {
        file: [u64; 2],
        range: Range<u64>,
        needs_bytes: bool,
    },
    /// The follower has unmapped the file, after so many `Mapped`.
    Unmapped {
        file: [u64; 2],
        count: u64,
    },
}

impl FileMessage {
    pub fn contents(&mut self) -> Option<&mut Contents> {
        match self {
            Self::Pushed { contents, .. } | Self::Fetched(Some(contents)) => Some(contents),
            _ => None,
        }
    }
}

/// A `PushRange` that waits for other hosts, so that no more than one is on its way for each thread.
struct Push {
    replier: Replier,
    serial: u64,
    file: FileId,
    range: Range<u64>,
    reason: Reason,
    unanswered: Vec<VariantId>,
}

struct Fetch {
    replier: Replier,
    file: FileId,
    variant: VariantId,
    start: u64,
    reason: Reason,
}

#[derive(Default)]
pub struct Mappings {
    pub files: MappedFiles,
    /// Each for the host of that follower, or from there for the leader's.
    outbox: Vec<(VariantId, FileMessage)>,
    pushes: Vec<Push>,
    push_count: u64,
    fetches: VecDeque<Fetch>,
}

fn remote_followers(logs: &Logs) -> impl Iterator<Item = VariantId> {
    logs.roster().followers().filter(|variant| !logs.roster().is_local(*variant))
}

impl Mappings {
    pub(super) fn take_messages(&mut self) -> Vec<(VariantId, FileMessage)> {
        let ended = self.files.ended.drain(..).map(|(file, count)| FileMessage::Unmapped { file: file.0, count });
        self.outbox.extend(ended.map(|message| (VariantId::default(), message)));
        std::mem::take(&mut self.outbox)
    }

    /// Does nothing for another kind of request.
    pub(super) fn serve(&mut self, logs: &Logs, variant: VariantId, message: &mut Message) {
        let (holder, leads) = ((logs.process_of(message.log), variant), variant == logs.roster().leader());
        let mut replier = message.replier();
        let outcome = match message.request {
            // Another process of the run may belong to another user.
            Request::OpenMapped { file, .. } if !file.is_segment() && !self.files.is_for(holder, file) => {
                Err(Errno::ENOENT.into())
            }
            Request::MapFile { file, is_written } if leads => {
                self.map(logs, holder, (file, message.attachment()), is_written).map(|flags| Some((flags, None)))
            }
            Request::FileVersion { file } if leads => {
                self.source(file).and_then(Source::version).map(|it| Some((it, None)))
            }
            Request::PushRange { file, start, end } if leads => {
                self.push(logs, file, start..end, &mut replier).map(|()| None)
            }
            Request::OpenMapped { file, purpose } if !leads => {
                self.open(holder, file, purpose).map(|(flags, file)| Some((flags, Some(file))))
            }
            Request::FetchRange { file, start, end, is_lazy } => {
                let reason = if is_lazy { Reason::Fault } else { Reason::Keep };
                self.fetch((file, variant), start..end, reason, &mut replier).map(|()| None)
            }
            Request::ChangeCopy { file, start, end } if !leads => {
                let copy = self.files.get(file).and_then(|file| file.copies.get(&variant)).ok_or(Errno::ENOENT.into());
                copy.and_then(|copy| Ok(Some((copy.presence(&(start..end)) as u32, Some(copy.file()?)))))
            }
            Request::DropFetched { file } if !leads => self
                .files
                .get(file)
                .and_then(|file| file.copies.get_mut(&variant))
                .map_or(Ok(()), |copy| copy.drop_fetched())
                .map(|()| Some((0, None))),
            Request::UnmapFile { file } => return self.files.unmap(holder, file),
            _ => return,
        };
        match (replier, outcome) {
            (Some(replier), Ok(Some((value, file)))) => {
                replier.answer_with(value, &[], Ok(Vec::from_iter(file.map(OwnedFd::from))))
            }
            (Some(replier), Err(error)) => replier.refuse(errno(error)),
            _ => {}
        }
    }

    fn file(&mut self, id: FileId) -> io::Result<&mut MappedFile> {
        self.files.get(id).ok_or(Errno::ENOENT.into())
    }

    fn source(&mut self, id: FileId) -> io::Result<&Source> {
        self.file(id)?.source.as_ref().ok_or(Errno::ENOENT.into())
    }

    /// With a descriptor it is a new mapping, which every follower will make too.
    fn map(
        &mut self,
        logs: &Logs,
        holder: Holder,
        (id, file): (FileId, Option<OwnedFd>),
        is_written: bool,
    ) -> io::Result<u32> {
        if let Some(file) = file {
            let source = self.source(id).is_err().then(|| Source::new(file)).transpose()?;
            self.files.map(holder, id);
            let known = &mut self.file(id)?.source;
            *known = known.take().or(source);
            for (variant, _) in logs.get(&holder.0).into_iter().flat_map(|log| log.followers()) {
                let is_local = logs.roster().is_local(variant);
                self.files.expect((if is_local { holder.0 } else { LINK }, variant), id);
                self.outbox
                    .extend((!is_local).then_some((variant, FileMessage::Mapped { process: holder.0, file: id.0 })));
            }
        }
        let can_share = self.source(id)?.is_reopened && remote_followers(logs).next().is_none();
        self.file(id)?.is_written |= is_written;
        if self.file(id)?.is_written || !can_share {
            self.files.set_copied(id);
        }
        self.file(id).map(|file| (IS_COPIED * u32::from(file.is_copied)) | (IS_WRITTEN * u32::from(file.is_written)))
    }

    fn push(&mut self, logs: &Logs, id: FileId, range: Range<u64>, replier: &mut Option<Replier>) -> io::Result<()> {
        let unanswered = Vec::from_iter(remote_followers(logs));
        let is_shared = self.source(id)?.is_reopened;
        let (file, end) = (self.file(id)?, range.end);
        let reason = if file.is_written { Reason::Keep } else { Reason::Refresh };
        let locals = Vec::from_iter(logs.roster().local_followers().filter(|_| file.is_written || !is_shared));
        let mut is_needed = reason == Reason::Refresh || !unanswered.is_empty();
        for variant in &locals {
            let copy = file.copy(*variant)?;
            is_needed |= copy.presence(&range) != Presence::All;
            copy.keep(&range);
        }
        // Nothing of it is needed, but a copy must grow with its file.
        let mut contents = self.source(id)?.read(if is_needed { range } else { end..end })?;
        locals.into_iter().try_for_each(|variant| self.file(id)?.copy(variant)?.store(&contents, reason))?;
        if !unanswered.is_empty() {
            contents.path = self.source(id)?.path();
        }
        self.push_count += 1;
        let (serial, range) = (self.push_count, contents.range.clone());
        let pushed = || FileMessage::Pushed { file: id.0, contents: contents.clone(), reason, serial };
        self.outbox.extend(unanswered.iter().map(|variant| (*variant, pushed())));
        self.pushes.extend(replier.take().map(|replier| Push { replier, serial, file: id, range, reason, unanswered }));
        self.finish_pushes();
        Ok(())
    }

    fn finish_pushes(&mut self) {
        let finished = self.pushes.extract_if(.., |push| push.unanswered.is_empty());
        finished.for_each(|push| push.replier.answer(0, &push.range.end.to_ne_bytes(), &[]));
    }

    fn open(&mut self, holder @ (_, variant): Holder, id: FileId, purpose: Purpose) -> io::Result<(u32, File)> {
        if purpose != Purpose::Segment {
            self.file(id)?;
        }
        self.files.map(holder, id);
        self.files.fulfil(holder, id, 1);
        let file = self.file(id)?;
        match (purpose, file.source.as_ref().filter(|source| source.is_reopened)) {
            (Purpose::Read, Some(source)) => Ok((0, source.file()?)),
            (Purpose::Load, Some(source)) => Ok((0, File::open(descriptor_path(source.file()?))?)),
            (Purpose::Load, None) => Err(Errno::EACCES.into()),
            _ => Ok((
                IS_COPIED | if file.copies.contains_key(&variant) { 0 } else { IS_NEW },
                file.copy(variant)?.file()?,
            )),
        }
    }

    fn fetch(
        &mut self,
        (id, variant): (FileId, VariantId),
        range: Range<u64>,
        reason: Reason,
        replier: &mut Option<Replier>,
    ) -> io::Result<()> {
        let copy = self.file(id)?.copy(variant)?;
        let is_there = reason == Reason::Fault && copy.fill_hole(range.start)?;
        let wanted = if reason == Reason::Fault { copy.around(&range) } else { range.clone() };
        let Some(replier) = replier.take() else { return Ok(()) };
        let fetch = Fetch { replier, file: id, variant, start: range.start, reason };
        match self.source(id) {
            _ if is_there => fetch.replier.answer(0, &range.end.to_ne_bytes(), &[]),
            Ok(source) => {
                let contents = source.read(wanted).ok();
                self.finish_fetch(fetch, contents);
            }
            Err(_) => self.ask_leader(fetch, wanted, false),
        }
        Ok(())
    }

    fn ask_leader(&mut self, fetch: Fetch, range: Range<u64>, needs_bytes: bool) {
        self.outbox.push((fetch.variant, FileMessage::Wanted { file: fetch.file.0, range, needs_bytes }));
        self.fetches.push_back(fetch);
    }

    fn finish_fetch(&mut self, Fetch { replier, file, variant, start, reason }: Fetch, contents: Option<Contents>) {
        let store = |contents: Contents| {
            let copy = self.file(file)?.copy(variant)?;
            copy.store(&contents, reason)?;
            let is_there = reason != Reason::Fault || copy.fill_hole(start)?;
            if is_there { Ok(contents.range.end) } else { Err(Errno::ENXIO.into()) }
        };
        // The leader gets `SIGBUS` for a part that cannot be read, as for one past the end.
        match contents.map_or(Err(Errno::ENXIO.into()), store) {
            Ok(end) => replier.answer(0, &end.to_ne_bytes(), &[]),
            Err(error) => replier.refuse(errno(error)),
        }
    }

    /// On the leader's host, from that of `follower`.
    pub fn receive_from_follower(&mut self, follower: VariantId, message: FileMessage) {
        match message {
            FileMessage::Stored { serial, needs_bytes } => {
                let Some(at) = self.pushes.iter().position(|push| push.serial == serial) else { return };
                let Push { file, reason, ref range, .. } = self.pushes[at];
                let range = range.clone();
                match needs_bytes.then(|| self.source(file)?.read(range)) {
                    Some(Ok(contents)) => {
                        self.outbox.push((follower, FileMessage::Pushed { file: file.0, contents, reason, serial }))
                    }
                    Some(Err(error)) => self.pushes.remove(at).replier.refuse(errno(error)),
                    None => self.pushes[at].unanswered.retain(|other| *other != follower),
                }
                self.finish_pushes();
            }
            FileMessage::Wanted { file, range, needs_bytes } => {
                let contents = self.source(FileId(file)).ok().and_then(|source| {
                    let mut contents = source.read(range).ok()?;
                    contents.path = source.path().filter(|_| !needs_bytes);
                    Some(contents)
                });
                self.outbox.push((follower, FileMessage::Fetched(contents)));
            }
            FileMessage::Unmapped { file, count } => self.files.fulfil((LINK, follower), FileId(file), count),
            _ => {}
        }
    }

    /// On the host of `follower`.
    pub fn receive_from_leader(&mut self, logs: &Logs, follower: VariantId, message: FileMessage) -> io::Result<()> {
        match message {
            FileMessage::Mapped { process, file } => {
                self.files.expect((process, follower), FileId(file)).announced += 1;
                if logs.get(&process).is_none_or(|log| log[follower].is_gone()) {
                    self.files.forget((process, follower));
                }
            }
            FileMessage::Pushed { file, contents, reason, serial } => {
                let file = self.files.get(FileId(file)).filter(|_| contents.is_whole());
                file.map(|file| file.copy(follower)?.store(&contents, reason)).transpose()?;
                self.outbox.push((follower, FileMessage::Stored { serial, needs_bytes: !contents.is_whole() }));
            }
            FileMessage::Fetched(contents) if let Some(fetch) = self.fetches.pop_front() => match contents {
                Some(contents) if !contents.is_whole() => self.ask_leader(fetch, contents.range, true),
                contents => self.finish_fetch(fetch, contents),
            },
            _ => {}
        }
        Ok(())
    }

    /// The run goes on without this follower.
    pub(super) fn drop_follower(&mut self, follower: VariantId) {
        self.files.forget((LINK, follower));
        self.pushes.iter_mut().for_each(|push| push.unanswered.retain(|other| *other != follower));
        self.finish_pushes();
    }
}
