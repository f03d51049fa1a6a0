# shellcheck shell=bash
# Starts OpenSSH with Debian's configuration, and writes the `ssh_config` with which a client logs in.
private_copy /etc
private_empty /var/log
mkdir -m 755 /run/sshd
useradd --create-home --home-dir /run/alice --shell /bin/sh --password '*' alice
ssh-keygen -q -t ed25519 -N '' -f key
install -d -o alice -m 700 /run/alice/.ssh
install -o alice -m 600 key.pub /run/alice/.ssh/authorized_keys
rm -f /etc/ssh/ssh_host_*
ssh-keygen -q -t ed25519 -N '' -f /etc/ssh/ssh_host_ed25519_key
echo "127.0.0.1 $(cat /etc/ssh/ssh_host_ed25519_key.pub)" >known_hosts
echo 'ListenAddress 127.0.0.1' >/etc/ssh/sshd_config.d/bench.conf
# The default key exchange, sntrup761, would hide the monitor's cost behind the client's arithmetic.
cat >ssh_config <<CONFIG
User alice
BatchMode yes
IdentityFile $PWD/key
IdentityAgent none
UserKnownHostsFile $PWD/known_hosts
StrictHostKeyChecking yes
KexAlgorithms curve25519-sha256
CONFIG

serve /usr/sbin/sshd -D
wait_for 'port 22' listening 22

# Usage: print_rate COUNT START_IN_MICROSECONDS
print_rate() {
    awk -v count="$1" -v elapsed=$((${EPOCHREALTIME/./} - $2)) 'BEGIN { print count * 1e6 / elapsed }'
}
