//! The options that may differ from one program of a run to the next, and profiles, which set them for a program.

use std::path::Path;

use glob::Pattern;
use mvx_abi::control::Settings;
use serde::{Deserialize, Serialize};

use super::{Error, Layout, Policy};

const LOGS: &str = "logs";
const NONE: &str = "none";
const STDOUT: &str = "stdout";

/// What one source says. `None` leaves an option to the others.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ProgramOptions {
    pub layout: Option<Layout>,
    /// Each is `logs`, `none`, `stdout` or a pattern.
    pub mask_addresses: Option<Vec<String>>,
    pub unchecked_writes: Option<Vec<String>>,
}

fn is_word(value: &str, word: &str) -> bool {
    value.trim().eq_ignore_ascii_case(word)
}

fn is_pattern(mask: &str) -> bool {
    ![LOGS, NONE, STDOUT].iter().any(|word| is_word(mask, word))
}

impl ProgramOptions {
    pub fn check(&self) -> Result<(), Error> {
        let lists = [("--mask-addresses", &self.mask_addresses), ("--unchecked-writes", &self.unchecked_writes)];
        for (option, pattern) in
            lists.into_iter().flat_map(|(name, list)| list.iter().flatten().map(move |it| (name, it)))
        {
            let problem = match Pattern::new(pattern) {
                _ if pattern.trim().is_empty() => "it is empty",
                Err(error) => error.msg,
                Ok(_) => continue,
            };
            return Err(Error::options(format_args!(
                "{option}: `{pattern}` is no pattern for a file's path: {problem}"
            )));
        }
        Ok(())
    }

    /// The patterns for files, of both options.
    pub(crate) fn patterns(&mut self) -> impl Iterator<Item = &mut String> {
        let masks = self.mask_addresses.iter_mut().flatten().filter(|mask| is_pattern(mask));
        masks.chain(self.unchecked_writes.iter_mut().flatten())
    }

    /// Forgets each option that `other` sets.
    pub fn yield_to(&mut self, other: &Self) {
        self.layout.take_if(|_| other.layout.is_some());
        self.mask_addresses.take_if(|_| other.mask_addresses.is_some());
        self.unchecked_writes.take_if(|_| other.unchecked_writes.is_some());
    }

    /// Takes each option that `other` sets.
    pub fn replace_with(&mut self, other: Self) {
        self.layout = other.layout.or(self.layout);
        self.mask_addresses = other.mask_addresses.or(self.mask_addresses.take());
        self.unchecked_writes = other.unchecked_writes.or(self.unchecked_writes.take());
    }

    /// Each option that checks less than the defaults of `policy` do, with what it gives up.
    pub fn relaxations(&self, policy: Policy) -> Vec<String> {
        let layout = (self.layout == Some(Layout::SameData))
            .then(|| "layout = same-data: a leaked or forged data pointer goes unnoticed".to_owned());
        let masks = self.masks().filter(|mask| policy == Policy::Strict || !is_word(mask, LOGS));
        let masks =
            masks.map(|mask| format!("mask-addresses = {mask}: an address there is masked, and is no divergence"));
        let unchecked = self.unchecked_writes.iter().flatten();
        let unchecked =
            unchecked.map(|files| format!("unchecked-writes = {files}: the bytes that go there are not compared"));
        layout.into_iter().chain(masks).chain(unchecked).collect()
    }

    /// Those after the last `none`.
    fn masks(&self) -> impl Iterator<Item = &String> {
        let all = self.mask_addresses.as_deref().unwrap_or_default();
        all.rsplit(|mask| is_word(mask, NONE)).next().unwrap_or_default().iter()
    }

    pub(crate) fn masks_nothing(&self) -> bool {
        self.mask_addresses.is_some() && self.masks().next().is_none()
    }
}

/// A `[program.NAME]` section, built in or the user's.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Profile {
    pub name: String,
    /// Patterns for the program's file name or path, or for the name of a library that it links.
    pub matches: Vec<String>,
    pub reason: String,
    pub options: ProgramOptions,
}

impl Profile {
    /// `file` is a program's path, or the name of a library.
    pub fn is_for(&self, file: &Path) -> bool {
        let names = [file, Path::new(file.file_name().unwrap_or_default())];
        let fits =
            |pattern: &String| Pattern::new(pattern).is_ok_and(|it| names.iter().any(|name| it.matches_path(name)));
        names.contains(&Path::new(&self.name)) || self.matches.iter().any(fits)
    }
}

/// How the shim gets into a program.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Start {
    #[default]
    Preloaded,
    Injected,
    /// Injected, into a program whose file gives it privileges.
    Privileged,
}

/// The options that hold for one program.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ProgramRules {
    pub layout: Layout,
    pub masks_logs: bool,
    pub masks_stdout: bool,
    pub masked_files: Vec<String>,
    pub unchecked_files: Vec<String>,
    pub start: Start,
    pub is_go: bool,
}

impl ProgramRules {
    pub(crate) fn new(options: &ProgramOptions, policy: Policy) -> Self {
        let is_default = options.mask_addresses.is_none() && policy != Policy::Strict;
        Self {
            layout: options.layout.unwrap_or_default(),
            masks_logs: is_default || options.masks().next().is_some(),
            masks_stdout: options.masks().any(|mask| is_word(mask, STDOUT)),
            masked_files: options.masks().filter(|mask| is_pattern(mask)).cloned().collect(),
            unchecked_files: options.unchecked_writes.clone().unwrap_or_default(),
            ..Self::default()
        }
    }

    /// Whether they give all that `options` ask for.
    pub(crate) fn include(&self, options: &ProgramOptions) -> bool {
        options.layout.is_none_or(|layout| layout == self.layout)
            && options.masks().all(|mask| !is_pattern(mask) || self.masked_files.contains(mask))
            && options.unchecked_writes.iter().flatten().all(|files| self.unchecked_files.contains(files))
    }

    pub(crate) fn settings(&self, rest: Settings) -> Settings {
        let has_own_bytes = rest.policy != Policy::Strict as u32;
        let is_injected = self.start != Start::Preloaded;
        Settings {
            is_injected: is_injected.into(),
            is_privileged: (self.start == Start::Privileged).into(),
            is_go: self.is_go.into(),
            // Parallel threads need the shim in front of pthread's locks.
            parallel_threads: if is_injected || self.is_go { 0 } else { rest.parallel_threads },
            layout: self.layout as u32,
            has_disputes: (self.masks_logs || has_own_bytes).into(),
            has_unchecked_writes: (!self.unchecked_files.is_empty()).into(),
            ..rest
        }
    }
}

/// Whether one of `patterns` fits `path` or a directory that holds it; or its name, if the pattern has no slash.
pub(crate) fn fits_any(patterns: &[String], path: &Path) -> bool {
    patterns.iter().filter_map(|text| Some((text, Pattern::new(text).ok()?))).any(|(text, pattern)| {
        match text.contains('/') {
            true => path.ancestors().any(|path| pattern.matches(&path.to_string_lossy())),
            false => path.file_name().is_some_and(|name| pattern.matches(&name.to_string_lossy())),
        }
    })
}
