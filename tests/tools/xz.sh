# shellcheck shell=bash
seq 500000 >input
monitored xz -T2 -1 --block-size=256KiB --keep input
monitored xz -T2 -dc input.xz | cmp - input
