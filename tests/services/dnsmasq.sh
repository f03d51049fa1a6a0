# shellcheck shell=bash disable=SC2154 # The driver sets the variables of `serve`.
# dnsmasq, which forks into the background: hosts, forwarding, the cache, TFTP and a reload.

private_copy /etc/dnsmasq.d
start_syslog
mkdir /run/tftp
head -c 100000 /dev/urandom >/run/tftp/boot.img
echo '192.0.2.1 local.test' >/run/test.hosts
cat >/etc/dnsmasq.d/test.conf <<'EOF'
listen-address=127.0.0.1
bind-interfaces
no-resolv
server=/test/127.0.0.1#5353
addn-hosts=/run/test.hosts
log-queries=extra
log-debug
enable-tftp
tftp-root=/run/tftp
EOF
dnsmasq --keep-in-foreground --conf-file=/dev/null --no-resolv --no-hosts --port=5353 --bind-interfaces \
    --listen-address=127.0.0.1 --local-ttl=600 --address=/remote.test/192.0.2.2 --address=/missing.test/ &
wait_for 'the upstream server' listening 5353
ask() { dig @127.0.0.1 +timeout=60 +tries=1 "$@"; }
reloaded() { [ "$(ask +short local.test)" = 192.0.2.9 ]; }

# The command line of Debian's unit, without the wrapper script.
install -d -o dnsmasq /run/dnsmasq
serve dnsmasq -x /run/dnsmasq/dnsmasq.pid -u dnsmasq -7 /etc/dnsmasq.d,.dpkg-dist,.dpkg-old,.dpkg-new --local-service
wait_for dnsmasq grep -q 'read /run/test.hosts' syslog
daemon=$(cat /run/dnsmasq/dnsmasq.pid)
expect 'name from the hosts file' 192.0.2.1 "$(ask +short local.test)"
expect 'reverse lookup' local.test. "$(ask +short -x 192.0.2.1)"
expect 'forwarded query, twice' $'192.0.2.2\n192.0.2.2' "$(ask +short www.remote.test www.remote.test)"
wait_for 'the cache hit' grep -q 'cached www.remote.test is 192.0.2.2' syslog
expect 'query over TCP' 192.0.2.2 "$(ask +short +tcp tcp.remote.test)"
expect_match 'missing name' 'status: NXDOMAIN' "$(ask missing.test)"
expect_match 'name without a server' 'status: REFUSED' "$(ask other.example)"
clients=()
for client in {1..4}; do
    # Two digs on one address may get the same UDP port, and then each other's answers.
    ask -b "127.0.0.$client" +short "$client-"{1..20}.remote.test >"answers.$client" &
    clients+=($!)
done
succeeded 'concurrent queries' "${clients[@]}"
expect 'concurrent answers' 80 "$(cat answers.* | grep -cx 192.0.2.2)"

curl -sS --max-time 120 tftp://127.0.0.1/boot.img | cmp - /run/tftp/boot.img
status=0
curl -s --max-time 120 tftp://127.0.0.1/missing || status=$?
expect 'curl status for a missing TFTP file' 68 "$status"

# SIGUSR1 is left out: with `log-queries` it lists the cache in an order that addresses of code decide.
echo '192.0.2.9 local.test' >/run/test.hosts
kill -HUP "$daemon"
wait_for 'the new hosts file' reloaded
kill -TERM "$daemon"
wait_for 'the daemon to end' ended "$daemon"
wait_for 'the last log line' grep -q 'exiting on receipt of SIGTERM' syslog
stopped
