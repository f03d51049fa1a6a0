//! Rewrites `crates/abi/src/generated/` from the installed headers.

fn main() -> anyhow::Result<()> {
    for (name, text) in canon_gen::generate()? {
        std::fs::write(canon_gen::output_folder().join(name), text)?;
    }
    Ok(())
}
