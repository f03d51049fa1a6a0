//! Compiles the patcher of syscall_intercept from its crate's directory, and sets how the shim is linked.

use std::env;

fn main() {
    // First among all constructors, and with no symbol left to resolve from inside a call. The start files would
    // add a destructor, which runs as the program and so cannot reach the shim's memory.
    for argument in
        ["-Wl,-z,initfirst", "-Wl,-z,now", "-Wl,-Bsymbolic", "-Wl,-z,noexecstack", "-Wl,-z,nodelete", "-nostartfiles"]
    {
        println!("cargo::rustc-cdylib-link-arg={argument}");
    }
    println!("cargo::rustc-link-lib=c");
    println!("cargo::rerun-if-changed=src/loader/glibc_version.c");
    cc::Build::new().file("src/loader/glibc_version.c").expand();
    println!("cargo::rerun-if-changed=src/patch/x86_64/patch.c");
    if env::var("CARGO_CFG_TARGET_POINTER_WIDTH").as_deref() == Ok("64") {
        // Where an injected shim starts.
        println!("cargo::rustc-cdylib-link-arg=-Wl,-e,mvx_injected");
    }
    if env::var("CARGO_CFG_TARGET_ARCH").as_deref() != Ok("x86_64") {
        return;
    }
    let metadata = cargo_metadata::MetadataCommand::new().exec().expect("cargo metadata failed");
    let package = metadata.packages.iter().find(|package| package.name == "syscall-intercept");
    let library = package.expect("syscall-intercept is a dependency").manifest_path.with_file_name("syscall_intercept");
    cc::Build::new()
        .files(["patcher.c", "intercept_util.c"].map(|file| library.join("src").join(file)))
        .file("src/patch/x86_64/patch.c")
        .includes([library.join("src"), library.join("include")])
        .define("_GNU_SOURCE", None)
        .define("NDEBUG", None)
        .flag("-fvisibility=hidden")
        .opt_level(2)
        .warnings(false)
        .compile("syscall_intercept");
}
