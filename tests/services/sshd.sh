# shellcheck shell=bash disable=SC2016,SC2154 # The remote shell expands these. The driver sets `served`.
# OpenSSH with Debian's configuration, which includes PAM and the seccomp sandbox before authentication.
private_copy /etc
private_empty /var/log
start_syslog
mkdir -m 755 /run/sshd
useradd --create-home --home-dir /run/alice --shell /bin/bash alice
echo alice:right-password | chpasswd
ssh-keygen -q -t ed25519 -N '' -f key
install -d -o alice -m 700 /run/alice/.ssh
install -o alice -m 600 key.pub /run/alice/.ssh/authorized_keys
rm -f /etc/ssh/ssh_host_*
ssh-keygen -q -t ed25519 -N '' -f /etc/ssh/ssh_host_ed25519_key
echo "127.0.0.1 $(cat /etc/ssh/ssh_host_ed25519_key.pub)" >known_hosts
echo 'ListenAddress 127.0.0.1' >/etc/ssh/sshd_config.d/test.conf
# The default key exchange, sntrup761, would take most of the run time, so only one login uses it.
cat >ssh_config <<CONFIG
User alice
IdentityFile $PWD/key
IdentityAgent none
UserKnownHostsFile $PWD/known_hosts
StrictHostKeyChecking yes
KexAlgorithms curve25519-sha256
NumberOfPasswordPrompts 1
CONFIG

with_key() {
    ssh -F ssh_config -o BatchMode=yes 127.0.0.1 "$@"
}

with_password() {
    sshpass -p "$1" ssh -F ssh_config -o PubkeyAuthentication=no 127.0.0.1 "${@:2}"
}

has_started_twice() {
    [ "$(grep -c 'Server listening on 127.0.0.1 port 22' syslog)" = 2 ]
}

monitored /usr/sbin/sshd -t
serve /usr/sbin/sshd -D
wait_for 'port 22' listening 22

expect 'login with a key' alice "$(with_key -o KexAlgorithms=sntrup761x25519-sha512@openssh.com id -un)"
expect 'login with a password' /run/alice "$(with_password right-password pwd)"
expect 'status of a remote command' 7 "$(with_key exit 7 || echo $?)"
expect_match 'a pty that the user owns' '^/dev/pts/[0-9]+ alice' "$(with_key -tt 'stat -c "%n %U" "$(tty)"')"

# The server logs the failure at once, but PAM delays the reply by 2 seconds, so the next steps run meanwhile.
(with_password wrong-password echo logged in || echo "status $?") >refused 2>&1 &
refused=$!
wait_for 'the failure in the log' grep 'authentication failure.*user=alice' syslog

head -c 4M /dev/urandom >original
scp -F ssh_config -O original 127.0.0.1:by_scp
cmp original /run/alice/by_scp
sftp -F ssh_config -b - 127.0.0.1 >/dev/null <<'SFTP'
put original by_sftp
rename by_sftp renamed
get renamed downloaded
SFTP
cmp original /run/alice/renamed
cmp original downloaded

wait "$refused"
expect_match 'login with a wrong password' 'Permission denied' "$(cat refused)"
expect 'status after a wrong password' 'status 255' "$(tail -n 1 refused)"

# Beyond ten connections that have not authenticated yet, sshd drops some (MaxStartups).
wait_for 'the refused connection to end' grep 'Connection closed by authenticating user alice' syslog
clients=()
for number in {1..10}; do
    with_key "echo \$(($number * $number))" >"square.$number" &
    clients+=($!)
done
succeeded 'ten logins at once' "${clients[@]}"
expect 'output of ten logins' '1 4 9 16 25 36 49 64 81 100' "$(cat square.{1..10} | xargs)"

echo 'SetEnv RELOADED=yes' >>/etc/ssh/sshd_config.d/test.conf
kill -HUP "$served"
wait_for 'the reload' has_started_twice
expect 'a setting after the reload' yes "$(with_key 'echo $RELOADED')"

kill -TERM "$served"
stopped
wait_for 'the stop in the log' grep 'Received signal 15; terminating' syslog
