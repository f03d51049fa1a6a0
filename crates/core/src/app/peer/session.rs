//! Serves one session of a supervisor: checks what it asks for, and starts the follower.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::rc::Rc;

use mvx_abi::control::{HIDDEN_MARK, MAX_VARIANTS, Settings};
use mvx_link::Session;

use super::offer::Offer;
use super::relay::Relay;
use crate::model::Roster;
use crate::os::proc;
use crate::os::spawn::{CommandLine, Setup};
use crate::program::Program;
use crate::remote::wire::{self, FromPeer, Inbox, Launch, Outbox, ToPeer};
use crate::sandbox::SandboxSpec;
use crate::variants::{SandboxEvent, VariantSet};

/// Serves one run to its end, and says why it ended if that was not in order.
pub async fn serve(session: Session, offer: Offer) -> Result<(), String> {
    let (outbox, mut receiver) = Outbox::new(session);
    let outcome = match tokio::time::timeout(mvx_link::HANDSHAKE_TIMEOUT, wire::receive(&mut receiver)).await {
        Ok(Ok(ToPeer::Launch(launch))) => follow(&launch, &outbox, &mut receiver, offer).await,
        Ok(Err(reason)) => Err(reason),
        _ => Err("it did not say what to run".into()),
    };
    if let Err(reason) = &outcome {
        outbox.send(FromPeer::Failed(reason.clone()));
    }
    outbox.close().await;
    outcome
}

async fn follow(
    launch: &Launch,
    outbox: &Outbox<FromPeer>,
    link: &mut Inbox<ToPeer>,
    offer: Offer,
) -> Result<(), String> {
    if launch.followers >= MAX_VARIANTS || !(1..=launch.followers).contains(&launch.variant.0) {
        return Err("it named no follower".into());
    }
    let (offer, program) = offer.first_program(launch)?;
    crate::program::start::check_follower(&program, launch.program_rules.start)?;
    let (hides_loader_variables, digest_key) = (offer.is_public().into(), launch.digest_key);
    let settings = Settings { hides_loader_variables, digest_key, ..launch.rules.settings() };
    let mut variants = VariantSet::new(settings, Roster::new([(launch.variant, true)])).map_err(|it| it.to_string())?;
    let run = async {
        start(&mut variants, launch, &program, &offer)?.into_iter().for_each(|message| outbox.send(message));
        Relay::new(&mut variants, outbox, offer, launch).run(link, launch).await
    };
    let outcome = run.await;
    variants.shut_down().await;
    outcome
}

/// Starts the follower in its sandbox, and returns the messages that say so.
fn start(set: &mut VariantSet, launch: &Launch, program: &Rc<Program>, offer: &Offer) -> Result<Vec<FromPeer>, String> {
    let Launch { variant, followers, stack_limit, .. } = *launch;
    let spec = SandboxSpec { variant, may_lead: false, program, has_fixed_twin: false, followers, executable: None };
    let missing = set.prepare(&spec).map_err(|error| error.to_string())?;
    let hide = |entry: &OsString| match entry.as_bytes() {
        [b'L', rest @ ..] if rest.starts_with(b"D_") && offer.is_public() => {
            OsString::from_vec([&[HIDDEN_MARK], rest].concat())
        }
        _ => entry.clone(),
    };
    let (arguments, environment) = (launch.arguments.clone(), launch.environment.iter().map(hide).collect());
    let line = CommandLine { path: proc::descriptor_path(&program.file), arguments, environment };
    let pid = set.launch(
        variant,
        (line, Rc::new(launch.program_rules.clone())),
        Setup::Follower { directory: &launch.directory, stack_limit },
    );
    let pid = pid.map_err(|error| format!("cannot run {}: {error}", program.path.display()))?;
    let lacks = missing.into_iter().map(|lack| FromPeer::Sandbox(SandboxEvent::Lacks(lack)));
    Ok([FromPeer::Launched { pid, arch: program.arch.name().into() }].into_iter().chain(lacks).collect())
}
