#!/bin/bash
# Usage: driver.bash SCENARIO [PREFIX]...
# Runs a scenario, in which `monitored COMMAND...` runs a command behind PREFIX. All else in it runs bare.
set -euo pipefail
scenario=$1
prefix=("${@:2}")

monitored() {
    "${prefix[@]}" "$@"
}

# Makes `tree`, with files of many kinds and fixed times.
make_tree() {
    mkdir -p tree/{docs/old,src,empty}
    for number in {1..40}; do
        seq "$number" 7 $((number * 300)) >"tree/src/file $number.txt"
    done
    seq 200000 >tree/docs/large
    echo 'a needle, déjà vu' >tree/docs/old/notes
    ln tree/docs/old/notes tree/docs/linked
    ln -s docs/large tree/shortcut
    truncate -s 3M tree/sparse
    mkfifo tree/fifo
    chmod 750 tree/docs/old
    find tree -exec touch -h -d 2020-02-02 {} +
}

# shellcheck source=/dev/null
source "$scenario"
