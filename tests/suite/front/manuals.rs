//! Completions, manual pages, and that the docs name every option.

use super::Test;
use crate::harness::{MVX, Sandbox, repository};
use anyhow::{Result, ensure};

pub const TESTS: &[(&str, Test)] = &[("completions", completions), ("every_option", every_option)];

fn completions(sandbox: &Sandbox) -> Result<()> {
    let script = format!(
        "source <({MVX} completions bash); COMP_WORDS=(mvx exec --policy s); COMP_CWORD=3; _mvx mvx s --policy; \
         echo ${{COMPREPLY[*]}}"
    );
    let offered = sandbox.bare("bash").args(["-c", &script]).output()?;
    ensure!(offered == "strict safe\n", "bash offers {offered:?}");
    Ok(())
}

fn every_option(sandbox: &Sandbox) -> Result<()> {
    sandbox.bare(MVX).args(["man", "pages"]).output()?;
    let manual = sandbox.read("pages/mvx-exec.1").replace("\\-", "-");
    let usage = std::fs::read_to_string(repository("docs/usage.md"))?;
    let help = sandbox.bare(MVX).args(["exec", "--help"]).output()?;
    let flags: Vec<_> = help.split([' ', '[', '\n', ';', ']']).filter(|word| word.starts_with("--")).collect();
    ensure!(flags.contains(&"--policy"), "no options in {help}");
    for flag in flags.into_iter().filter(|flag| *flag != "--help") {
        ensure!(manual.contains(flag), "the manual page lacks {flag}");
        ensure!(usage.contains(flag), "docs/usage.md lacks {flag}");
    }
    Ok(())
}
