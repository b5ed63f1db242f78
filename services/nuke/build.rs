//! A release build embeds the catalog and the slices, so it has to notice a new file. A debug build reads them from
//! the work tree, and is not rebuilt for them.

fn main() {
    let is_release = std::env::var("PROFILE").is_ok_and(|profile| profile == "release");
    for path in if is_release { &["catalog", "models"][..] } else { &["build.rs"] } {
        println!("cargo::rerun-if-changed={path}");
    }
}
