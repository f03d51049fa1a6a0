# shellcheck shell=bash disable=SC2154 # The driver sets the variables of `serve`.
# HAProxy in master-worker mode: TLS termination, load balancing, the admin socket and a reload.

private_copy /etc/haproxy
private_empty /var/lib/haproxy
mkdir /run/haproxy /var/lib/haproxy/dev
start_syslog
# The worker logs from inside its chroot.
touch /var/lib/haproxy/dev/log
mount --bind /dev/log /var/lib/haproxy/dev/log
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN=localhost \
    -keyout /etc/haproxy/site.pem.key -out /etc/haproxy/site.pem 2>/dev/null
cat >>/etc/haproxy/haproxy.cfg <<'EOF'

frontend site
    bind 127.0.0.1:80
    bind 127.0.0.1:443 ssl crt /etc/haproxy/site.pem alpn h2,http/1.1
    http-request deny if { path /private }
    http-response set-header X-Config first
    http-response set-header X-Request-Id %[uuid]
    default_backend origins

backend origins
    balance roundrobin
    server one 127.0.0.1:8001 check
    server two 127.0.0.1:8002 check
EOF
cat >nginx.conf <<'EOF'
daemon off;
master_process off;
pid nginx.pid;
events {}
http {
    access_log off;
    server {
        listen 127.0.0.1:8001;
        listen 127.0.0.1:8002;
        return 200 "$server_port\n";
    }
}
EOF
private_empty /var/lib/nginx
nginx -p "$PWD" -e nginx.log -c nginx.conf &
wait_for 'the origin' listening 8002

get() { curl --no-progress-meter --max-time 120 --cacert /etc/haproxy/site.pem "$@"; }
code() { get -o /dev/null -w '%{http_code}' "$@"; }
admin() { socat -t 120 - UNIX:/run/haproxy/admin.sock <<<"$1"; }
reloaded() { [ "$(get -o /dev/null -w '%header{x-config}' http://localhost/)" = second ]; }

serve haproxy -Ws -f /etc/haproxy/haproxy.cfg -p /run/haproxy.pid -S /run/haproxy-master.sock -V >haproxy.out
wait_for haproxy get --fail http://localhost/
expect 'round robin' $'8001\n8002' "$(get 'http://localhost/[1-2]' | sort)"
expect HTTP/2 '2 200' "$(get -o /dev/null -w '%{http_version} %{http_code}' https://localhost/)"
expect 'concurrent requests' 100 \
    "$(get --http1.1 --parallel --parallel-max 10 'https://localhost/[1-100]' | grep -c '^800[12]$')"
expect 'denied path' 403 "$(code http://localhost/private)"
expect 'malformed request' 400 "$(code -X 'NOT VALID' http://localhost/)"
expect_match statistics '^origins,one,.*,UP,' "$(admin 'show stat')"
admin 'disable server origins/one; disable server origins/two' >/dev/null
expect 'no server available' 503 "$(code http://localhost/)"
wait_for 'the access log' grep -q 'origins/<NOSRV> .* 503 ' syslog

sed -i 's/X-Config first/X-Config second/' /etc/haproxy/haproxy.cfg
kill -USR2 "$served"
wait_for 'the new configuration' reloaded
wait_for 'the old worker to end' grep -q 'Former worker .* exited with code 0' "$served_stderr"
expect 'request after the reload' 200 "$(code https://localhost/)"

# SIGUSR1 is the graceful stop.
kill -USR1 "$served"
stopped
