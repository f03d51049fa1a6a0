# shellcheck shell=bash disable=SC2154 # The driver sets the variables of `serve`.
# stunnel as TLS server and client, with a thread for each connection, and a reload of the certificate.

private_copy /etc/stunnel
install -d -o stunnel4 -g stunnel4 /run/stunnel4
log=/run/stunnel4/stunnel.log
logs+=("$log")
new_certificate() {
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN=localhost \
        -keyout /etc/stunnel/key.pem -out /etc/stunnel/cert.pem 2>/dev/null
    chown stunnel4 /etc/stunnel/key.pem
}
new_certificate
cat >/etc/stunnel/test.conf <<EOF
foreground = yes
setuid = stunnel4
setgid = stunnel4
pid = /run/stunnel4/stunnel.pid
debug = debug
output = $log
cert = /etc/stunnel/cert.pem
key = /etc/stunnel/key.pem

[echo]
accept = 127.0.0.1:7443
connect = 127.0.0.1:7000

[program]
accept = 127.0.0.1:7444
exec = /usr/bin/head
execArgs = head -n 1

[unreachable]
accept = 127.0.0.1:7445
connect = 127.0.0.1:7999

[client]
client = yes
accept = 127.0.0.1:7001
connect = 127.0.0.1:7443
verifyChain = yes
CAfile = /etc/stunnel/cert.pem
checkHost = localhost
EOF
install -o stunnel4 /dev/null "$log"
socat -t 120 TCP-LISTEN:7000,bind=127.0.0.1,fork,backlog=16 EXEC:cat &
wait_for 'the echo server' listening 7000
tls() { socat -t 120 - "OPENSSL:127.0.0.1:$1,cafile=/etc/stunnel/cert.pem,commonname=localhost"; }

serve stunnel4 /etc/stunnel/test.conf
wait_for stunnel test -s /run/stunnel4/stunnel.pid
expect 'TLS server' hello "$(tls 7443 <<<hello)"
expect 'executed program' first "$(tls 7444 <<<$'first\nsecond')"
head -c 100000 /dev/urandom >data
clients=()
for number in {1..6}; do
    socat -t 120 - TCP:127.0.0.1:7001 <data >"echoed.$number" &
    clients+=($!)
done
succeeded 'concurrent tunnels' "${clients[@]}"
for number in {1..6}; do cmp data "echoed.$number"; done
if curl -s --max-time 120 http://127.0.0.1:7443/; then fail 'plain HTTP was answered'; fi
wait_for 'the handshake error' grep -q 'SSL_accept: .*http request' "$log"
expect 'unreachable service' '' "$(tls 7445 <<<hello 2>/dev/null)"
wait_for 'the connection error' grep -q '127.0.0.1:7999: Connection refused' "$log"

new_certificate
kill -HUP "$served"
wait_for 'the new certificate' tls 7443
expect 'tunnel after the reload' again "$(socat -t 120 - TCP:127.0.0.1:7001 <<<again)"
kill -TERM "$served"
stopped
