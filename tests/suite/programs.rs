//! Runs each program of `tests/programs` bare and monitored, and compares the two runs.

use crate::Suite;
use crate::harness::{Launch, Mode, Sandbox, Status, discover, repository, require_root};
use anyhow::{Context, Result, bail, ensure};

/// What the first line of a program asks for, as in `// test: cc -lm; mvx --timeout 2s; parallel`.
#[derive(Clone, Default)]
struct Directives {
    /// `cc FLAGS`: more flags for the compiler.
    cc: Vec<String>,
    /// `mvx OPTIONS`: more options for `mvx exec`.
    mvx: Vec<String>,
    /// `not ARCHITECTURE...: REASON`: it cannot run beside a variant of these, by Debian's names. `static` and `musl` say
    /// that it fails bare if it is built so.
    not: Vec<String>,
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
                Some("not") => {
                    let text = words.collect::<Vec<_>>().join(" ");
                    let (names, _) = text.split_once(':').with_context(|| format!("{source}: `not` needs a reason"))?;
                    directives.not.extend(names.split(' ').map(String::from));
                }
                Some(other) => bail!("{source}: unknown directive {other:?}"),
                None => {}
            }
        }
        Ok(directives)
    }
}

pub const PLUGIN_FLAGS: [&str; 3] = ["-DPLUGIN", "-fPIC", "-shared"];

/// One way to run one program.
#[derive(Clone)]
pub struct Program {
    pub name: String,
    pub source: String,
    directives: Directives,
}

pub fn all() -> Result<Vec<Program>> {
    let mut programs = Vec::new();
    for name in discover("tests/programs", ".c")? {
        let program = Program::new("tests/programs", &name)?;
        if program.directives.parallel {
            let mut parallel = program.clone();
            parallel.name += "_parallel";
            parallel.directives.mvx.extend(["--threads", "parallel"].map(String::from));
            programs.push(parallel);
        }
        programs.push(program);
    }
    Ok(programs)
}

pub fn register(suite: &mut Suite) -> Result<()> {
    for program in all()? {
        suite.add("programs", &program.name.clone(), move |sandbox, place| {
            program.check(sandbox, place.mode(), &program.build(sandbox, &[])?)
        });
    }
    Ok(())
}

impl Program {
    pub fn new(directory: &str, name: &str) -> Result<Self> {
        let source = format!("{directory}/{name}.c");
        Ok(Self { name: name.into(), directives: Directives::of(&source)?, source })
    }

    pub fn runs_beside(&self, architecture: &str) -> bool {
        !self.directives.not.iter().any(|name| name == architecture)
    }

    pub fn flags(&self) -> &[String] {
        &self.directives.cc
    }

    pub fn options(&self) -> &[String] {
        &self.directives.mvx
    }

    pub fn changes_user(&self) -> bool {
        self.directives.root
    }

    pub fn has_plugin(&self) -> bool {
        self.directives.plugin
    }

    pub fn build(&self, sandbox: &Sandbox, more_flags: &[&str]) -> Result<String> {
        let flags: Vec<_> = self.flags().iter().map(String::as_str).chain(more_flags.iter().copied()).collect();
        sandbox.compile(&self.source, "program", &flags)
    }

    /// `path` is what [`Self::build`] gave.
    pub fn check(&self, sandbox: &Sandbox, mode: Mode, path: &str) -> Result<()> {
        let plugin =
            self.has_plugin().then(|| sandbox.compile(&self.source, "plugin.so", &PLUGIN_FLAGS)).transpose()?;
        self.check_with(sandbox, mode, path, plugin)
    }

    pub fn check_with(&self, sandbox: &Sandbox, mode: Mode, path: &str, plugin: Option<String>) -> Result<()> {
        let directives = &self.directives;
        if directives.root {
            require_root()?;
        }
        let mode = mode.with(&directives.mvx);
        same_as_bare(sandbox, &mode, usize::from(directives.warns), |mode| sandbox.under(mode, path).args(&plugin))
    }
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
