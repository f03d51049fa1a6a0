# shellcheck shell=bash
# BIND as an authoritative server. Recursion, DNSSEC validation and NOTIFY are off, since they contact other hosts.
private_copy /etc/bind
private_empty /var/cache/bind
start_syslog
install -d -g bind -m 775 /run/named
rndc-confgen -a -u bind >/dev/null
tsig-keygen transfer >/etc/bind/transfer.key
queries=/var/cache/bind/queries.log
cat >/etc/bind/named.conf.options <<'CONFIG'
options {
    directory "/var/cache/bind";
    listen-on { 127.0.0.1; };
    listen-on-v6 { none; };
    recursion no;
    dnssec-validation no;
    notify no;
};
CONFIG
cat >/etc/bind/named.conf.local <<CONFIG
include "/etc/bind/transfer.key";
logging {
    channel query_file { file "$queries"; print-time yes; };
    category queries { query_file; };
};
zone "example.test" {
    type primary;
    file "/etc/bind/db.example";
    allow-transfer { key transfer; };
};
CONFIG

# Usage: write_zone SERIAL ADDRESS_OF_WWW
write_zone() {
    cat <<ZONE
\$TTL 300
@ SOA ns hostmaster $1 3600 600 86400 300
@ NS ns
ns A 127.0.0.1
www A $2
\$GENERATE 1-200 host\$ A 192.0.2.\$
ZONE
} >/etc/bind/db.example

# One try, so that the query log has one line for each query.
ask() {
    dig @127.0.0.1 +timeout=60 +tries=1 "$@"
}

has_new_address() {
    [ "$(ask +short www.example.test)" = 198.51.100.2 ]
}

has_logged_the_burst() {
    [ "$(grep -c 'query: host[0-9]*\.example\.test IN A' "$queries")" = 800 ]
}

write_zone 1 198.51.100.1
serve /usr/sbin/named -f -u bind
wait_for 'the start' grep ': running$' syslog

expect 'answer over UDP' 198.51.100.1 "$(ask +short www.example.test)"
expect 'answer over TCP' 198.51.100.1 "$(ask +short +tcp www.example.test)"
expect 'answer from a default zone' localhost. "$(ask +short -x 127.0.0.1)"
expect_match 'a missing name' 'status: NXDOMAIN' "$(ask missing.example.test)"
expect_match 'a name in another zone' 'status: REFUSED' "$(ask other.test)"

expect_match 'transfer without the key' 'Transfer failed' "$(ask example.test AXFR)"
wait_for 'the refusal in the log' grep "zone transfer 'example.test/AXFR/IN' denied" syslog
expect_match 'transfer with the key' 'XFR size: 205 records' "$(ask -k /etc/bind/transfer.key example.test AXFR)"

printf 'host%d.example.test\n' {1..200} >names
printf '192.0.2.%d\n' {1..200} >addresses
clients=()
for number in 1 2; do
    # Two digs on one address may get the same UDP port, and then each other's answers.
    ask -b "127.0.0.$number" +short -f names >"udp.$number" &
    clients+=($!)
    ask +short +tcp +keepopen -f names >"tcp.$number" &
    clients+=($!)
done
succeeded 'concurrent queries' "${clients[@]}"
for answers in {udp,tcp}.{1,2}; do
    cmp addresses "$answers"
done
wait_for '800 queries in the query log' has_logged_the_burst

write_zone 2 198.51.100.2
expect 'rndc reload' 'server reload successful' "$(rndc reload)"
wait_for 'the changed zone' has_new_address
expect_match 'rndc zonestatus' '^serial: 2$' "$(rndc zonestatus example.test)"

rndc stop
stopped
wait_for 'the stop in the log' grep ': exiting$' syslog
