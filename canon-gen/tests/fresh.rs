//! The committed tables are what the headers say.

#[test]
fn generated_tables_are_fresh() {
    for (name, text) in canon_gen::generate().unwrap() {
        let committed = std::fs::read_to_string(canon_gen::output_folder().join(name)).unwrap();
        assert!(committed == text, "{name} is stale: run `cargo run -p canon-gen`");
    }
}
