# shellcheck shell=bash
# The Rust compiler, which runs threads and a linker. RUSTC is its path.

cat >words.rs <<'EOF'
use std::collections::HashMap;

fn main() {
    let mut counts = HashMap::new();
    for word in std::env::args().skip(1) {
        *counts.entry(word).or_insert(0) += 1;
    }
    for (word, count) in counts {
        println!("{word} {count}");
    }
}
EOF
monitored "${RUSTC:?}" --edition 2021 -C opt-level=1 words.rs
output=$(monitored ./words b a c a b a)
expect 'word counts' $'a 3\nb 2\nc 1' "$(sort <<<"$output")"

echo 'fn main() { let text = String::new(); drop(text); drop(text); }' >moved.rs
status=0
monitored "$RUSTC" moved.rs 2>errors || status=$?
expect 'status after a compile error' 1 "$status"
expect_match diagnostic '^error\[E0382\]: use of moved value' "$(cat errors)"
[ ! -e moved ] || fail 'a program was written despite the error'
