# shellcheck shell=bash
seq 400000 | rev >input
monitored sort --parallel=2 --numeric-sort input | sha256sum
