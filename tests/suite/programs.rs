//! Runs each program of `tests/programs` bare and monitored, and compares the two runs.

use crate::Suite;
use crate::harness::{Launch, Mode, Place, Sandbox, Status, discover, repository, require_root};
use anyhow::{Context, Result, bail, ensure};

/// What the first line of a program asks for, as in `// test: cc -lm; mvx --timeout 2s; parallel`.
#[derive(Clone, Default)]
struct Directives {
    /// `cc FLAGS`: more flags for the compiler.
    cc: Vec<String>,
    /// `mvx OPTIONS`: more options for `mvx exec`.
    mvx: Vec<String>,
    /// `parallel`: its threads use only locks, so it also runs with `--threads parallel`.
    parallel: bool,
    /// `plugin`: it is also built with `-DPLUGIN` as a library, whose path becomes its argument.
    plugin: bool,
    /// `root`: it needs privileges.
    root: bool,
    /// `warns`: mvx has to print one line of its own.
    warns: bool,
}

impl Directives {
    fn of(source: &str) -> Result<Self> {
        let text = std::fs::read_to_string(repository(source))?;
        let line = text.lines().next().and_then(|line| line.strip_prefix("// test:")).unwrap_or_default();
        let mut directives = Self::default();
        for mut words in line.split(';').map(str::split_whitespace) {
            match words.next() {
                Some("cc") => directives.cc.extend(words.map(String::from)),
                Some("mvx") => directives.mvx.extend(words.map(String::from)),
                Some("parallel") => directives.parallel = true,
                Some("plugin") => directives.plugin = true,
                Some("root") => directives.root = true,
                Some("warns") => directives.warns = true,
                Some("not") => {}
                Some(other) => bail!("{source}: unknown directive {other:?}"),
                None => {}
            }
        }
        Ok(directives)
    }
}

pub fn register(suite: &mut Suite) -> Result<()> {
    for name in discover("tests/programs", ".c")? {
        let source = format!("tests/programs/{name}.c");
        let directives = Directives::of(&source)?;
        let mut add = |name: &str, directives: Directives| {
            let source = source.clone();
            suite.add("programs", name, move |sandbox, place| check(sandbox, place, &source, &directives));
        };
        if directives.parallel {
            let mut parallel = directives.clone();
            parallel.mvx.extend(["--threads", "parallel"].map(String::from));
            add(&format!("{name}_parallel"), parallel);
        }
        add(&name, directives);
    }
    Ok(())
}

fn check(sandbox: &Sandbox, place: Place, source: &str, directives: &Directives) -> Result<()> {
    if directives.root {
        require_root()?;
    }
    let program = sandbox.compile(source, "program", &directives.cc)?;
    let build_plugin = || sandbox.compile(source, "plugin.so", &["-DPLUGIN", "-fPIC", "-shared"]);
    let plugin = directives.plugin.then(build_plugin).transpose()?;
    let mode = place.mode().with(&directives.mvx);
    same_as_bare(sandbox, &mode, usize::from(directives.warns), |mode| sandbox.under(mode, &program).args(&plugin))
}

/// Checks that a command succeeds bare, and that under `mode` it leaves the same output and files.
pub fn same_as_bare(sandbox: &Sandbox, mode: &Mode, warnings: usize, launch: impl Fn(&Mode) -> Launch) -> Result<()> {
    let bare = launch(&Mode::Bare).run()?;
    bare.expect(Status::Exited(0)).context("the bare run")?;
    let files = sandbox.snapshot()?;
    sandbox.reset()?;

    let monitored = launch(mode).run()?;
    monitored.expect(Status::Exited(0)).context("the monitored run")?;
    same_text("stdout", &bare.stdout, &monitored.stdout)?;
    let (own, others): (Vec<_>, Vec<_>) =
        monitored.stderr.split_inclusive('\n').partition(|line| line.starts_with("mvx:"));
    ensure!(own.len() == warnings, "mvx printed {} messages instead of {warnings}", own.len());
    same_text("stderr", &bare.stderr, &others.concat())?;
    sandbox.snapshot()?.expect(&files)
}

fn same_text(stream: &str, bare: &str, monitored: &str) -> Result<()> {
    let line = bare.lines().zip(monitored.lines()).take_while(|(left, right)| left == right).count();
    ensure!(
        bare == monitored,
        "{stream} differs at line {}\n     bare: {:?}\nmonitored: {:?}",
        line + 1,
        bare.lines().nth(line),
        monitored.lines().nth(line),
    );
    Ok(())
}
