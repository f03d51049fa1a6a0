# shellcheck shell=bash
seq 300000 >input
monitored gzip -9 --no-name --keep input
monitored gzip -dc <input.gz | cmp - input
