//! `mvx trace` prints every checked call of every process and thread, with its result.

use crate::Suite;
use crate::harness::{Launch, MVX, Place, Sandbox, Status};
use anyhow::{Context, Result, ensure};
use std::collections::HashMap;

pub fn register(suite: &mut Suite) {
    suite.add("insight::trace", "kinds", kinds);
    for threads in ["serial", "parallel"] {
        suite.add_once(&format!("insight::trace::none_lost_{threads}"), move |sandbox| none_lost(sandbox, threads));
    }
    suite.add_once("insight::trace::blocked_call", blocked_call);
    suite.add_once("insight::trace::divergence", divergence);
    suite.add_once("insight::trace::bad_output", bad_output);
}

fn trace(sandbox: &Sandbox, options: &[&str]) -> Launch {
    sandbox.bare(MVX).arg("trace").args(options).arg("--")
}

fn traced(sandbox: &Sandbox) -> Result<String> {
    sandbox.compile("tests/suite/insight/traced.c", "traced", &["-pie"])
}

/// Each thread's lines, with the two halves of a call joined: `call(...) outputs = result`.
fn by_thread(trace: &str) -> Result<HashMap<&str, Vec<String>>> {
    let mut threads: HashMap<_, Vec<String>> = HashMap::new();
    for line in trace.lines() {
        let (tid, text) = line.strip_prefix("[pid ").and_then(|line| line.split_once("] ")).context(line.to_owned())?;
        let lines = threads.entry(tid.trim()).or_default();
        match text.split_once(" resumed>") {
            Some((_, rest)) => {
                let start = lines.pop().and_then(|start| Some(start.strip_suffix(" <unfinished ...>")?.to_owned()));
                lines.push(start.with_context(|| format!("nothing to resume: {line}"))? + rest);
            }
            None => lines.push(text.into()),
        }
    }
    Ok(threads)
}

/// Each pattern's pieces, between its `*`, are in a line after the last pattern's.
fn expect_in_order(lines: &[String], patterns: &[&str]) -> Result<()> {
    let mut rest = lines.iter();
    for pattern in patterns {
        let fits = |line: &String| {
            pattern.split('*').try_fold(&**line, |line, piece| Some(line.split_once(piece)?.1)).is_some()
        };
        ensure!(rest.any(fits), "no {pattern} in its place");
    }
    Ok(())
}

fn kinds(sandbox: &Sandbox, place: Place) -> Result<()> {
    let outcome = trace(sandbox, &["--transport", &place.to_string()]).args([&traced(sandbox)?, "kinds"]).run()?;
    outcome.expect(Status::Exited(7))?;
    let (parent, child) = outcome.stdout.split_once(' ').context("no ids")?;
    let threads = by_thread(&outcome.stderr)?;
    ensure!(threads.len() == 2 && !outcome.stderr.contains("SECRET"), "wrong threads, or the environment shows");
    let parents = [
        r#"openat(AT_FDCWD, "no\x1bsuch", O_CLOEXEC*= -1 ENOENT"#,
        "pipe2(*[3, 4]*= 0",
        r#"writev(4, "two parts", 2) = 9"#,
        r#"read(3, *"two parts"*= 9"#,
        &format!("write(5, \"{}\"..., 3145728) = 3145728", "x".repeat(64)),
        &format!("kill({parent}, SIGUSR1) = 0"),
        "--- SIGUSR1 ---",
        &format!("clone(*= {child}"),
        &format!("wait4({child}, *[256]*= {child}"),
        "exit_group(7) = ?",
    ];
    expect_in_order(threads.get(parent).context("no parent")?, &parents)?;
    let childs = [r#"execve("/bin/false", ["false", "an argument"], [1 variables]) = 0"#, "exit_group(1) = ?"];
    expect_in_order(threads.get(child).context("no child")?, &childs)
}

fn none_lost(sandbox: &Sandbox, threads: &str) -> Result<()> {
    let options = ["--policy", "fast", "--threads", threads, "-o", "trace"];
    let outcome = trace(sandbox, &options).args([&traced(sandbox)?, threads]).run()?;
    outcome.expect(Status::Exited(0))?;
    let trace = sandbox.read("trace");
    let threads = by_thread(&trace)?;
    ensure!(threads.len() == 4 && outcome.stderr.is_empty(), "{} threads", threads.len());
    for lines in threads.values() {
        let failures = lines.iter().filter(|line| line.ends_with("= -1 ENOENT"));
        let numbers =
            failures.filter_map(|line| line.split_once("/missing/")?.1.split('/').next()?.parse::<u32>().ok());
        ensure!(numbers.eq(0..4000), "calls are missing or out of order");
    }
    Ok(())
}

fn blocked_call(sandbox: &Sandbox) -> Result<()> {
    let mut job = trace(sandbox, &[]).args(["head", "-c", "5"]).spawn()?;
    job.wait_until("the read to show", || Ok(job.stderr().ends_with("read(0, _, 5) <unfinished ...>\n")))?;
    job.send("hello")?;
    job.wait()?.expect_message(&["<... read resumed> buf=\"hello\" = 5\n"])
}

fn divergence(sandbox: &Sandbox) -> Result<()> {
    let outcome = trace(sandbox, &["-o", "trace"]).arg(sandbox.fixture("print_address")?).arg("heap").run()?;
    outcome.expect(crate::divergence::DIVERGED)?;
    let trace = sandbox.read("trace");
    let last = by_thread(&trace)?.into_values().flatten().last().unwrap_or_default();
    ensure!(last.starts_with("write(1, ") && (last.ends_with("= ?") || last.ends_with("...>")), "{trace}");
    Ok(())
}

fn bad_output(sandbox: &Sandbox) -> Result<()> {
    let outcome = trace(sandbox, &["-o", "missing/trace"]).args(["touch", "mark"]).run()?;
    outcome.expect(Status::Exited(125))?;
    outcome.expect_message(&["trace", "No such file"])?;
    ensure!(!sandbox.work().join("mark").exists(), "the program ran untraced");
    // This program would never end by itself.
    let script = format!("{MVX} trace -o /dev/fd/3 -- yes 3>&1 >/dev/null | head -1; exit ${{PIPESTATUS[0]}}");
    let outcome = sandbox.bare("bash").args(["-c", &script]).run()?;
    outcome.expect(Status::Exited(125))?;
    outcome.expect_message(&["trace", "Broken pipe"])
}
