# shellcheck shell=bash disable=SC2154 # The driver sets `served`.
# Prints how many megabytes sshd receives in a second, in one scp that includes its login.
# shellcheck source=/dev/null
source "${BASH_SOURCE[0]%/*}/sshd.bash"

megabytes=200
# Both files are in memory, so that no disk sets the pace. ssh does not compress, so zeros cost as much as any bytes.
head -c "${megabytes}MB" /dev/zero >/run/original
start=${EPOCHREALTIME/./}
scp -F ssh_config /run/original 127.0.0.1:copy
print_rate "$megabytes" "$start"
cmp /run/original /run/alice/copy

kill -TERM "$served"
stopped
