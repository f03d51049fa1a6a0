//! Turns a job into running variants. Nothing runs until every program has passed inspection.

use std::cell::LazyCell;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use mvx_abi::control::Settings;
use mvx_link::Key;
use nix::sys::resource::{Resource, getrlimit};

use super::remote::{self, Remotes};
use crate::error::Doing;
use crate::job::Job;
use crate::os::spawn::{Inheritance, Role};
use crate::program::{self, Package, Program, Refusal, Sysroot};
use crate::report::{self, Report, Variant};
use crate::site::{FIRST_LOG, Missing, Post, Site};
use crate::wire::Launch;
use crate::{Error, ErrorKind};

/// Fixes the meaning of the options' paths, and then moves to the program's folder.
pub fn prepare(job: &mut Job) -> Result<(), Error> {
    let options = &mut job.options;
    let builds = options.builds.iter_mut().filter(|_| job.folder.is_some());
    for path in options.key.iter_mut().chain(&mut options.static_paths).chain(&mut options.sysroots).chain(builds) {
        *path = std::path::absolute(&*path).doing("resolve a path of the options")?;
    }
    for path in options.exec_allow.iter_mut().flatten() {
        let invalid = |error| {
            Error::new(ErrorKind::Options, format_args!("cannot allow the exec of {}: {error}", path.display()))
        };
        *path = path.canonicalize().map_err(invalid)?;
    }
    options.check()?;
    let enter = |folder: &PathBuf| std::env::set_current_dir(folder).doing(&format!("enter {}", folder.display()));
    job.folder.iter().try_for_each(enter)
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
    let resolve = |path: &Path| {
        Program::resolve(path, job.arguments.clone(), &sysroots)
            .map(|(program, arguments)| (Rc::new(program), arguments))
    };
    let (program, arguments) = resolve(path)?;
    let copy = |host| Plan { program: program.clone(), arguments: arguments.clone(), host };
    let mut plans: Vec<_> = (0..job.options.copies()).map(|_| copy(None)).collect();
    for build in &job.options.builds {
        let found = resolve(build).map_err(|error| Error::new(ErrorKind::Options, format_args!("--variant: {error}")));
        plans.push(found.map(|(program, arguments)| Plan { program, arguments, host: None })?);
    }
    plans.extend(job.options.followers.iter().map(|host| copy(Some(host.as_str()))));
    let invalid = |problem: String| Error::new(ErrorKind::Options, problem);
    if program.arch.word() < 8 {
        return Err(invalid(format!(
            "{} is a 32-bit program, which can only follow; give it as a --variant",
            path.display()
        )));
    }
    if let Some(idle) = sysroots.iter().find(|root| plans.iter().all(|plan| plan.program.arch != root.arch)) {
        let (root, arch) = (idle.root.display(), idle.arch.name());
        return Err(invalid(format!(
            "the sysroot {root} is for {arch}, and no --variant is; give the path of a program inside it"
        )));
    }
    let package = LazyCell::new(|| Package::of(&program));
    for plan in plans.iter().filter(|plan| plan.program.arch != program.arch) {
        Package::check(package.as_ref(), &plan.program).map_err(invalid)?;
    }
    Ok(plans)
}

/// Chooses the guards of every local variant, and returns what each variant lacks as far as this host can tell.
fn guard(site: &mut Site, job: &Job, plans: &[Plan<'_>], path: &Path) -> Result<Vec<Vec<String>>, Error> {
    let needed = |plan: &Plan<'_>| {
        let emulator = plan.program.sysroot.iter().map(|sysroot| sysroot.emulator.clone());
        emulator.chain([plan.program.path.clone(), plan.program.loader.clone()]).collect::<Vec<_>>()
    };
    let executable = job.options.exec_allow.as_ref().map(|allowed| {
        allowed.iter().cloned().chain([path.into()]).chain(plans.iter().flat_map(needed)).collect::<Vec<_>>()
    });
    let here = || plans.iter().filter(|plan| plan.host.is_none());
    let lacks = plans.iter().enumerate().map(|(index, Plan { program, host, .. })| {
        let has_fixed_twin = host.is_none() && here().filter(|other| program.is_fixed_with(&other.program)).count() > 1;
        let (may_lead, followers) = (site.settings.may_lead != 0, plans.len() - 1);
        let post = Post { index, may_lead, program, has_fixed_twin, followers, executable: executable.as_deref() };
        let missing = match site.variants[index].local {
            Some(_) => site.guard(index, &post)?,
            None => has_fixed_twin.then_some(Missing::MovableProgram).into_iter().collect(),
        };
        Ok(missing.iter().map(|missing| missing.text().into()).collect())
    });
    lacks.collect()
}

pub async fn launch(job: &Job, inheritance: &Inheritance, report: &mut Report) -> Result<(Site, Remotes), Error> {
    let options = &job.options;
    let path = program::find(&job.program, &job.environment)?;
    let plans = plan(job, &path)?;
    if nix::unistd::getuid() != nix::unistd::geteuid() || nix::unistd::getgid() != nix::unistd::getegid() {
        return Err(Refusal::Unmonitorable(super::leader::PRIVILEGED.into()).into_error(&path));
    }
    let transport = options.transport().over_network();
    // With no daemon to reach, a network transport gets peers of its own.
    let is_remote =
        |index: usize| plans[index].host.is_some() || index > 0 && transport.is_some() && options.followers.is_empty();
    let bare_parent = job.proxy.map_or(std::os::unix::process::parent_id(), |proxy| proxy.parent);
    let variants =
        plans.iter().enumerate().map(|(index, plan)| (index, (!is_remote(index)).then(|| plan.program.clone())));
    let mut site =
        Site::new(Settings { bare_parent, ..options.settings() }, variants.collect()).doing("make the log")?;
    rustix::process::set_child_subreaper(Some(rustix::process::getpid())).doing("become a subreaper")?;

    let key = options.key.as_deref().filter(|_| !options.followers.is_empty()).map(Key::load).transpose();
    let key = key.map_err(|error| Error::new(ErrorKind::Options, error))?;
    let (folder, stack_limit) =
        (std::env::current_dir().unwrap_or_default(), getrlimit(Resource::RLIMIT_STACK).doing("read a limit")?.0);
    let mut remotes = Remotes::new(&options.static_paths);
    let mut variants = Vec::new();
    site.gate.patience = options.timeout;
    let mut lacks = guard(&mut site, job, &plans, &path)?;
    let package = LazyCell::new(|| Package::of(&plans[0].program));
    // The leader comes last, so that it does nothing if a follower cannot start.
    for (index, plan) in plans.iter().enumerate().rev() {
        let (pid, arch) = if let Some(transport) = transport.filter(|_| is_remote(index)) {
            let launch = Launch {
                index,
                followers: plans.len() - 1,
                program: if plan.host.is_some() { plan.program.name() } else { plan.program.path.clone() },
                sysroot: plan.program.sysroot.as_ref().map(|sysroot| sysroot.root.clone()),
                leader: plan.host.map(|_| (plan.program.arch.name().into(), package.clone())),
                arguments: plan.arguments.clone(),
                environment: job.environment.clone(),
                folder: folder.clone(),
                stack_limit,
                rules: options.rules,
                digest_key: remote::new_digest_key()?,
                timeout: options.timeout,
                patience: if plan.host.is_some() {
                    remote::LEADER_SILENCE.max(options.timeout)
                } else {
                    std::time::Duration::MAX
                },
            };
            remotes.start(transport, plan.host.zip(key.as_ref()), launch).await?
        } else {
            let started = match index {
                0 if plan.program.sysroot.is_none() => site.launch(
                    0,
                    (&path, &job.arguments, &job.environment),
                    Role::Leader { inheritance, proxy: job.proxy },
                ),
                _ => {
                    let command = (&*program::descriptor_path(&plan.program.file), &*plan.arguments, &*job.environment);
                    let follower = Role::Follower { folder: Path::new("."), stack_limit };
                    site.launch(
                        index,
                        command,
                        if index == 0 { Role::Leader { inheritance, proxy: job.proxy } } else { follower },
                    )
                }
            };
            (started.map_err(|error| Refusal::from(error).into_error(&path))?, plan.program.arch.name().into())
        };
        let role = if index == 0 { report::Role::Leader } else { report::Role::Follower };
        let (host, program) = (plan.host.unwrap_or("local").into(), plan.program.path.display().to_string());
        variants.insert(
            0,
            Variant { index, role, host, arch, pid, program, missing: lacks.pop().unwrap_or_default(), dropped: None },
        );
    }
    site.settings.is_mixed = variants.iter().any(|variant| variant.arch != variants[0].arch).into();
    report.variants = variants;
    remotes.tap(FIRST_LOG, &site);
    Ok((site, remotes))
}
