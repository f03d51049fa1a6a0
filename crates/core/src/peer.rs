//! A peer: sets up one follower for a supervisor on another host, or in another process.

mod daemon;
mod offer;
mod relay;

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::rc::Rc;

use mvx_abi::control::{HIDDEN_MARK, MAX_VARIANTS, Settings};
use mvx_link::{Connection, Receiver};

use crate::os::spawn::Role;
use crate::program::{self, Program};
use crate::site::{Post, Site};
use crate::wire::{self, FromPeer, GuardNews, Launch, Outbox, ToPeer};
pub use daemon::Daemon;
pub(crate) use daemon::serve_starter;
use offer::Offer;
use relay::Relay;

/// Serves one run to its end, and says why it ended if that was not in order.
async fn serve(connection: Connection, offer: Offer) -> Result<(), String> {
    let (outbox, mut receiver) = Outbox::new(connection);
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
    receiver: &mut Receiver,
    offer: Offer,
) -> Result<(), String> {
    if launch.followers >= MAX_VARIANTS || !(1..=launch.followers).contains(&launch.index) {
        return Err("it named no follower".into());
    }
    let (offer, program) = offer.first_program(launch)?;
    let program = Rc::new(program);
    let settings = Settings {
        hides_loader_variables: offer.is_public().into(),
        digest_key: launch.digest_key,
        ..launch.rules.settings()
    };
    let mut site =
        Site::new(settings, vec![(launch.index, Some(program.clone()))]).map_err(|error| error.to_string())?;
    let outcome = match start(&mut site, launch, &program, &offer, outbox) {
        Ok(()) => Relay::new(&mut site, outbox, offer, launch).run(receiver, launch).await,
        Err(reason) => Err(reason),
    };
    site.shut_down().await;
    outcome
}

/// Guards and starts the follower, and tells the supervisor so.
fn start(
    site: &mut Site,
    launch: &Launch,
    program: &Program,
    offer: &Offer,
    outbox: &Outbox<FromPeer>,
) -> Result<(), String> {
    let post = Post {
        index: launch.index,
        may_lead: false,
        program,
        has_fixed_twin: false,
        followers: launch.followers,
        executable: None,
    };
    let missing = site.guard(0, &post).map_err(|error| error.to_string())?;
    let hide = |entry: &OsString| match entry.as_bytes() {
        [b'L', rest @ ..] if rest.starts_with(b"D_") && offer.is_public() => {
            OsString::from_vec([&[HIDDEN_MARK], rest].concat())
        }
        _ => entry.clone(),
    };
    let environment: Vec<_> = launch.environment.iter().map(hide).collect();
    let role = Role::Follower { folder: &launch.folder, stack_limit: launch.stack_limit };
    let pid = site
        .launch(0, (&program::descriptor_path(&program.file), &launch.arguments, &environment), role)
        .map_err(|error| format!("cannot run {}: {error}", program.path.display()))?;
    outbox.send(FromPeer::Launched { pid, arch: program.arch.name().into() });
    missing.into_iter().for_each(|lack| outbox.send(FromPeer::Guard(GuardNews::Lacks(lack))));
    Ok(())
}
