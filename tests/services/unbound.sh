# shellcheck shell=bash disable=SC2154 # The driver sets the variables of `serve`.
# Unbound: local data, forwarding, the cache, unbound-control and a reload.

private_copy /etc/unbound
private_empty /var/lib/unbound
install -o unbound -g unbound /usr/share/dns/root.key /var/lib/unbound/root.key
start_syslog
cat >/etc/unbound/unbound.conf.d/test.conf <<'EOF'
server:
    interface: 127.0.0.1
    num-threads: 2
    verbosity: 4
    log-queries: yes
    log-replies: yes
    do-not-query-localhost: no
    local-zone: "test." transparent
    domain-insecure: "test."
    local-zone: "blocked.test." refuse
    local-data: "local.test. A 192.0.2.1"
forward-zone:
    name: "."
    forward-addr: 127.0.0.1@5353
EOF
dnsmasq --keep-in-foreground --conf-file=/dev/null --no-resolv --no-hosts --port=5353 --bind-interfaces \
    --listen-address=127.0.0.1 --local-ttl=600 --address=/remote.test/192.0.2.2 --address=/missing.test/ &
wait_for 'the upstream server' listening 5353
ask() { dig @127.0.0.1 +timeout=60 +tries=1 "$@"; }
reloaded() { [ "$(ask +short +timeout=1 local.test)" = 192.0.2.9 ]; }

serve unbound -d -p
wait_for unbound grep -q 'start of service' syslog
expect 'local data' 192.0.2.1 "$(ask +short local.test)"
expect 'forwarded query' 192.0.2.2 "$(ask +short www.remote.test)"
expect 'query over TCP' 192.0.2.2 "$(ask +short +tcp tcp.remote.test)"
expect_match 'missing name' 'status: NXDOMAIN' "$(ask missing.test)"
expect_match 'refused zone' 'status: REFUSED' "$(ask blocked.test)"
expect_match 'query without a question' 'status: FORMERR' "$(ask +header-only)"
clients=()
for client in {1..4}; do
    # Two digs on one address may get the same UDP port, and then each other's answers.
    ask -b "127.0.0.$client" +short "$client-"{1..10}.remote.test >"answers.$client" &
    clients+=($!)
done
succeeded 'concurrent queries' "${clients[@]}"
expect 'concurrent answers' 40 "$(cat answers.* | grep -cx 192.0.2.2)"
expect_match cache '^www.remote.test.*192.0.2.2' "$(unbound-control dump_cache)"
expect_match statistics '^total.num.queries=[1-9]' "$(unbound-control stats_noreset)"
wait_for 'the query log' grep -q 'missing.test. A IN NXDOMAIN' syslog

sed -i 's/192.0.2.1/192.0.2.9/' /etc/unbound/unbound.conf.d/test.conf
kill -HUP "$served"
wait_for 'the new configuration' reloaded
kill -TERM "$served"
stopped
