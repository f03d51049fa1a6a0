//! A program outside the repository that uses the library. `test-install` builds it.

fn main() -> Result<(), mvx::Error> {
    if !mvx::is_protected() {
        let output = mvx::Command::new("echo").arg("hello").variants(3).output()?;
        print!("{} variants said {}", output.report.variants.len(), String::from_utf8_lossy(&output.stdout));
    }
    mvx::protect()?;
    println!("{}", if mvx::is_protected() { "protected" } else { "bare" });
    Ok(())
}
