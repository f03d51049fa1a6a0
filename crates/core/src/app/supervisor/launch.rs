//! Turns a job into running variants. Nothing runs until every program has passed inspection.

use std::cell::LazyCell;
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use mvx_abi::control::Settings;
use mvx_link::Key;
use nix::sys::resource::{Resource, getrlimit};

use super::cluster::Cluster;
use super::exec;
use super::reporter::Reporter;
use crate::broker::destinations::Destinations;
use crate::model::report::{Role, Variant};
use crate::model::{Doing, Error, FIRST_LOG, Job, ProgramOptions, Roster, VariantId};
use crate::os::spawn::{CommandLine, Inheritance, Setup};
use crate::os::{self, proc};
use crate::program::start::{self, Starter};
use crate::program::{self, Package, Program, Refusal, Sysroot};
use crate::remote::Remotes;
use crate::remote::wire::Launch;
use crate::sandbox::{Missing, SandboxSpec};
use crate::variants::VariantSet;

/// A daemon gives up on a leader's host that has been silent for this long, or for the timeout if that is longer.
const LEADER_SILENCE: Duration = Duration::from_secs(30);

/// Makes the options' paths absolute, and then moves to the program's directory.
pub fn prepare(job: &mut Job) -> Result<(), Error> {
    let options = &mut job.options;
    let builds = options.builds.iter_mut().filter(|_| job.directory.is_some());
    for path in options.key.iter_mut().chain(&mut options.static_paths).chain(&mut options.sysroots).chain(builds) {
        *path = std::path::absolute(&*path).doing("resolve a path of the options")?;
    }
    for path in options.exec_allow.iter_mut().flatten() {
        let invalid = |error| Error::options(format_args!("cannot allow the exec of {}: {error}", path.display()));
        *path = path.canonicalize().map_err(invalid)?;
    }
    options.check()?;
    let sections = options.sections.iter_mut().map(|section| &mut section.options);
    for pattern in sections.chain([&mut options.program]).flat_map(ProgramOptions::patterns) {
        *pattern = program::profiles::resolve_pattern(pattern).doing("resolve a pattern of the options")?;
    }
    job.directory.iter().try_for_each(|it| std::env::set_current_dir(it).doing(&format!("enter {}", it.display())))
}

/// A variant before it runs.
struct Plan<'a> {
    program: Rc<Program>,
    arguments: Vec<std::ffi::OsString>,
    /// The daemon that runs it.
    host: Option<&'a str>,
}

fn plan<'a>(job: &'a Job, path: &Path) -> Result<Vec<Plan<'a>>, Error> {
    let sysroots = job.options.sysroots.iter().map(|root| Sysroot::open(root)).collect::<Result<Vec<_>, _>>()?;
    let resolve = |path: &Path| Program::resolve(path, job.arguments.clone(), &sysroots);
    let (program, arguments) = resolve(path)?;
    let copy = |host| Plan { program: program.clone(), arguments: arguments.clone(), host };
    let mut plans: Vec<_> = (0..job.options.copies()).map(|_| copy(None)).collect();
    for build in &job.options.builds {
        let found = resolve(build).map_err(|error| Error::options(format_args!("--variant: {error}")));
        plans.push(found.map(|(program, arguments)| Plan { program, arguments, host: None })?);
    }
    plans.extend(job.options.followers.iter().map(|host| copy(Some(host.as_str()))));
    if program.arch.word() < 8 {
        let problem = format!("{} is a 32-bit program, which can only follow; give it as a --variant", path.display());
        return Err(Error::options(problem));
    }
    if let Some(idle) = sysroots.iter().find(|root| plans.iter().all(|plan| plan.program.arch != root.arch)) {
        let (root, arch) = (idle.root.display(), idle.arch.name());
        return Err(Error::options(format!(
            "the sysroot {root} is for {arch}, and no --variant is; give the path of a program inside it"
        )));
    }
    let package = LazyCell::new(|| Package::of(&program));
    for plan in plans.iter().filter(|plan| plan.program.arch != program.arch) {
        Package::check(package.as_ref(), &plan.program).map_err(Error::options)?;
    }
    Ok(plans)
}

/// Chooses the sandbox of every local variant, and returns what each variant lacks as far as this host can tell.
fn prepare_sandboxes(
    variants: &mut VariantSet,
    job: &Job,
    plans: &[Plan<'_>],
    path: &Path,
) -> Result<Vec<Vec<String>>, Error> {
    let needed = |plan: &Plan<'_>| {
        let emulator = plan.program.sysroot.iter().map(|sysroot| sysroot.emulator.clone());
        emulator.chain([plan.program.path.clone()]).chain(plan.program.loader.clone()).collect::<Vec<_>>()
    };
    let executable = job.options.exec_allow.as_ref().map(|allowed| {
        allowed.iter().cloned().chain([path.into()]).chain(plans.iter().flat_map(needed)).collect::<Vec<_>>()
    });
    let here = || plans.iter().filter(|plan| plan.host.is_none());
    let lacks = plans.iter().enumerate().map(|(index, Plan { program, host, .. })| {
        let has_fixed_twin = host.is_none() && here().filter(|other| program.is_fixed_with(&other.program)).count() > 1;
        let (variant, may_lead, followers) = (VariantId(index), variants.settings.may_lead != 0, plans.len() - 1);
        let spec =
            SandboxSpec { variant, may_lead, program, has_fixed_twin, followers, executable: executable.as_deref() };
        let missing = match variants.logs.roster().is_local(variant) {
            true => variants.prepare(&spec)?,
            false => Vec::from_iter(has_fixed_twin.then_some(Missing::MovableProgram)),
        };
        Ok(missing.iter().map(Missing::to_string).collect())
    });
    lacks.collect()
}

fn refuse(cause: String, path: &Path) -> Error {
    Refusal::Unmonitorable(cause.into()).into_error(path)
}

pub async fn launch(job: &Job, inheritance: &Inheritance, reporter: &mut Reporter) -> Result<Cluster, Error> {
    let options = &job.options;
    let path = program::find(&job.program, &job.environment)?;
    let plans = plan(job, &path)?;
    if nix::unistd::getuid() != nix::unistd::geteuid() || nix::unistd::getgid() != nix::unistd::getegid() {
        return Err(refuse("mvx itself must not run setuid or setgid".into(), &path));
    }
    let starter = Starter { ignores_preload: false, is_root: nix::unistd::getuid().is_root() };
    let start = start::choose(&plans[0].program, starter).map_err(|cause| refuse(cause, &path))?;
    for Plan { program, .. } in &plans {
        start::check_follower(program, start).map_err(|cause| refuse(cause, &program.path))?;
    }
    let transport = options.transport().over_network();
    // With no daemon to reach, a network transport gets peers of its own.
    let is_remote =
        |index: usize| plans[index].host.is_some() || index > 0 && transport.is_some() && options.followers.is_empty();
    let bare_parent = job.proxy.map_or(std::os::unix::process::parent_id(), |proxy| proxy.parent);
    let roster = Roster::new((0..plans.len()).map(|index| (VariantId(index), !is_remote(index))));
    let (rules, address_key) =
        (exec::rules_for((&plans[0].program, start), options, reporter), os::random_bytes().doing("make a key")?);
    let mut variants =
        VariantSet::new(Settings { bare_parent, address_key, ..options.settings() }, roster).doing("make the log")?;
    (variants.gate.timeout, variants.logs.earlier_counts) = (options.timeout, reporter.report.counts());
    variants.destinations = Destinations::new(inheritance.descriptors());
    let subreaper = (!reporter.caller.has_pid_file()).then(rustix::process::getpid);
    rustix::process::set_child_subreaper(subreaper).doing("become a subreaper")?;

    let key = options.key.as_deref().filter(|_| !options.followers.is_empty()).map(Key::load).transpose();
    let (key, directory) = (key.map_err(Error::options)?, std::env::current_dir().unwrap_or_default());
    let stack_limit = getrlimit(Resource::RLIMIT_STACK).doing("read a limit")?.0;
    let lacks = prepare_sandboxes(&mut variants, job, &plans, &path)?;
    let (mut remotes, mut started) = (Remotes::new(&options.static_paths), Vec::new());
    let package = LazyCell::new(|| Package::of(&plans[0].program));
    // The leader comes last, so that it does nothing if a follower cannot start.
    for (index, (Plan { program, arguments, host }, missing)) in plans.iter().zip(lacks).enumerate().rev() {
        let (variant, arguments, environment) = (VariantId(index), arguments.clone(), job.environment.clone());
        let (pid, arch) = if let Some(transport) = transport.filter(|_| is_remote(index)) {
            let launch = Launch {
                variant,
                followers: plans.len() - 1,
                program: if host.is_some() { program.name() } else { program.path.clone() },
                sysroot: program.sysroot.as_ref().map(|sysroot| sysroot.root.clone()),
                leader: host.map(|_| (program.arch.name().into(), package.clone())),
                arguments,
                environment,
                directory: directory.clone(),
                stack_limit,
                rules: options.rules,
                program_rules: (*rules).clone(),
                digest_key: os::random_bytes().doing("make a key")?,
                timeout: options.timeout,
                silence_limit: host.map_or(Duration::MAX, |_| LEADER_SILENCE.max(options.timeout)),
            };
            remotes.start(transport, host.zip(key.as_ref()), launch).await?
        } else {
            // The kernel runs a native leader's own path, even a script's, as it would without mvx.
            let line = match (index, &program.sysroot) {
                (0, None) => CommandLine { path: path.clone(), arguments: job.arguments.clone(), environment },
                _ => CommandLine { path: proc::descriptor_path(&program.file), arguments, environment },
            };
            let setup = match index {
                0 => Setup::Leader { inheritance, proxy: job.proxy },
                _ => Setup::Follower { directory: Path::new("."), stack_limit },
            };
            let pid = variants
                .launch(variant, (line, rules.clone()), setup)
                .map_err(|error| Refusal::from(error).into_error(&path))?;
            (pid, program.arch.name().into())
        };
        let role = if index == 0 { Role::Leader } else { Role::Follower };
        let (host, program) = (host.unwrap_or("local").into(), program.path.display().to_string());
        started.insert(0, Variant { index, role, host, arch, pid, program, missing, dropped: None });
    }
    variants.settings.is_mixed = started.iter().any(|variant| variant.arch != started[0].arch).into();
    variants.settings.is_one_build = (variants.settings.is_mixed == 0 && options.builds.is_empty()).into();
    variants.settings.is_one_host = (!(0..plans.len()).any(is_remote)).into();
    reporter.report.variants = started;
    remotes.attach(FIRST_LOG, &variants.logs[&FIRST_LOG]);
    Ok(Cluster::new(variants, remotes, options.clone()))
}
