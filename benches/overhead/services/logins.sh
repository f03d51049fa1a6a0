# shellcheck shell=bash disable=SC2154 # The driver sets `served`.
# Prints how many key logins sshd serves in a second, one after another, over LOAD_SECONDS.
# shellcheck source=/dev/null
source "${BASH_SOURCE[0]%/*}/sshd.bash"

logins=0
start=${EPOCHREALTIME/./}
while ((${EPOCHREALTIME/./} - start < LOAD_SECONDS * 1000000)); do
    ssh -F ssh_config 127.0.0.1 true
    logins=$((logins + 1))
done
print_rate "$logins" "$start"

kill -TERM "$served"
stopped
