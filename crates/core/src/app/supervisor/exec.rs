//! Decides whether the leader may exec a file, and what each follower then runs.

use std::collections::BTreeMap;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::rc::Rc;

use mvx_abi::request::Inspection;
use nix::errno::Errno;

use super::reporter::Reporter;
use crate::model::{Options, Policy, ProgramRules, Start, VariantId};
use crate::os::proc::{descriptor_path, path_of};
use crate::program::start::{self, Starter};
use crate::program::{self, Inspected, Program, Refusal};
use crate::sandbox::Missing;
use crate::variants::{Replier, VariantSet};

/// What the variants run after an exec.
pub struct Counterparts {
    pub local: BTreeMap<VariantId, Rc<Program>>,
    /// The program's name for other hosts, unless it is the first program again.
    pub name: Option<PathBuf>,
    pub rules: Rc<ProgramRules>,
}

/// Replies itself, unless `file` is a program that every local variant can run.
pub fn inspect(
    (file, starter): (OwnedFd, Starter),
    replier: &Replier,
    variants: &VariantSet,
    options: &Options,
    reporter: &mut Reporter,
) -> Option<Counterparts> {
    let (leader, path) = (variants.logs.roster().leader(), path_of(&file));
    let first = &variants.locals[&leader].first_program;
    // The first program may always run again.
    let allows = |list: &Vec<PathBuf>| list.iter().chain([&first.path]).any(|allowed| path.starts_with(allowed));
    let unmonitorable = |reason: String| Refusal::Unmonitorable(reason.into()).into_error(&path).to_string();
    let warning = match program::inspect(&descriptor_path(&file), first.sysroot.as_slice()) {
        Ok(_) if !options.exec_allow.as_ref().is_none_or(allows) => {
            format!("{} is not on the exec allow-list", path.display())
        }
        Ok(Inspected::Script { interpreter, argument }) => {
            let words: Vec<_> = [interpreter.as_os_str()].into_iter().chain(argument.as_deref()).collect();
            replier.answer(Inspection::Script as u32, words.join("\0".as_ref()).as_bytes(), &[]);
            return None;
        }

        Ok(Inspected::Program(program)) => match Counterparts::of((program, starter), variants, options, reporter) {
            Ok(programs) if !programs.share_addresses(variants, options) => return Some(programs),
            Ok(programs) if options.rules.policy != Policy::Strict => {
                reporter.add_missing(leader, Missing::MovableProgram);
                return Some(programs);
            }
            Ok(_) => unmonitorable(format!("under the strict policy it lacks {}", Missing::MovableProgram)),
            Err(problem) => unmonitorable(problem),
        },
        Err(Refusal::Kernel(errno)) => {
            replier.refuse(errno);
            return None;
        }
        Err(Refusal::Unmonitorable(reason)) => unmonitorable(reason.into()),
    };
    reporter.warn(&warning);
    replier.refuse(Errno::EACCES);
    None
}

/// Also lists the profiles that apply in the report.
pub fn rules_for((program, start): (&Program, Start), options: &Options, reporter: &mut Reporter) -> Rc<ProgramRules> {
    let (rules, applied) = program::profiles::choose(options, &program.name(), &program.file);
    applied.iter().for_each(|profile| reporter.add_relaxation(profile));
    Rc::new(ProgramRules { start, is_go: program.is_go, ..rules })
}

impl Counterparts {
    /// Where the leader execs its first program again, each variant runs its own build.
    fn of(
        (program, starter): (Program, Starter),
        variants: &VariantSet,
        options: &Options,
        reporter: &mut Reporter,
    ) -> Result<Self, String> {
        let is_first = variants.locals[&variants.logs.roster().leader()].first_program.is(&program);
        let rules = rules_for((&program, start::choose(&program, starter)?), options, reporter);
        let (name, program) = (program.name(), Rc::new(program));
        let counterpart = |first: &Rc<Program>| match &first.sysroot {
            _ if is_first => Ok(first.clone()),
            _ if first.arch == program.arch => Ok(program.clone()),
            Some(sysroot) => Program::in_sysroot(sysroot, &name),
            None => Program::resolve(&name, Vec::new(), &[]).map(|(own, _)| own).map_err(|it| it.to_string()),
        };
        let local = variants.locals.iter().map(|(variant, local)| Ok((*variant, counterpart(&local.first_program)?)));
        let local: BTreeMap<_, _> = local.collect::<Result<_, String>>()?;
        local.values().try_for_each(|own| start::check_follower(own, rules.start))?;
        Ok(Self { local, name: (!is_first).then_some(name), rules })
    }

    /// Whether a follower would run the leader's own file, and that file is not PIE.
    fn share_addresses(&self, variants: &VariantSet, options: &Options) -> bool {
        let leaders = &self.local[&variants.logs.roster().leader()];
        // A peer on this host runs the same file.
        let peers = (options.followers.is_empty() && self.name.is_some()).then_some(leaders);
        let mut followers =
            variants.logs.roster().all().skip(1).filter_map(|variant| self.local.get(&variant).or(peers));
        followers.any(|own| own.is_fixed_with(leaders))
    }
}
