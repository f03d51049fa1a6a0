# shellcheck shell=bash disable=SC2154 # The driver sets the variables of `serve`.
# Squid: proxying, the memory and disk caches, CONNECT, error pages and a reload.

private_copy /etc/squid
private_empty /var/log/squid /var/spool/squid /var/lib/nginx
install -d -o proxy -g proxy /run/squid
start_syslog
logs+=(/var/log/squid/cache.log)
sed -i 's/^http_port 3128/http_port 127.0.0.1:3128/' /etc/squid/squid.conf
cat >/etc/squid/conf.d/test.conf <<'EOF'
visible_hostname proxy.test
dns_nameservers 127.0.0.1
cache_dir ufs /var/spool/squid 16 2 2
debug_options ALL,2
shutdown_lifetime 0 seconds
EOF
head -c 200000 /dev/urandom >large
cat >nginx.conf <<'EOF'
daemon off;
master_process off;
pid nginx.pid;
events {}
http {
    access_log off;
    server {
        listen 127.0.0.1:80;
        listen 127.0.0.1:443;
        expires 1h;
        location = /large { root .; }
        location / { return 200 "$uri\n"; }
    }
}
EOF
nginx -p "$PWD" -e nginx.log -c nginx.conf &
wait_for 'the origin' listening 443
get() { curl --no-progress-meter --max-time 120 --proxy 127.0.0.1:3128 "$@"; }
code() { get -o /dev/null -w '%{http_code}' "$@"; }
reloaded() { [ "$(code http://127.0.0.1/private)" = 403 ]; }

monitored squid --foreground -z 2>create.log
[ -d /var/spool/squid/01/01 ] || fail 'no cache directories were made'
serve squid --foreground -sYC
wait_for squid listening 3128
for result in MISS HIT; do
    expect_match 'cache result' "^$result" "$(get -o fetched -w '%header{x-cache}' http://127.0.0.1/large)"
    cmp large fetched
done
expect 'concurrent requests' "$(seq -f /%g 50)" \
    "$(get --parallel --parallel-max 8 'http://127.0.0.1/[1-50]' | sort -V)"
expect CONNECT /tunnel "$(get --proxytunnel http://127.0.0.1:443/tunnel)"
expect 'unsafe port' 403 "$(code http://127.0.0.1:25/)"
expect_match 'refused connection' ERR_CONNECT_FAIL "$(get http://127.0.0.1:8999/)"
expect 'malformed Content-Length' 411 "$(code -H 'Content-Length: many' http://127.0.0.1/)"
expect_match 'cache manager' 'Number of HTTP requests received' \
    "$(curl -sS --max-time 120 -H 'Host: proxy.test:3128' http://127.0.0.1:3128/squid-internal-mgr/info)"

printf '%s\n' 'acl private urlpath_regex ^/private' 'http_access deny private' >>/etc/squid/conf.d/test.conf
wait_for 'the helper with capabilities' grep -q 'ICMP socket opened' /var/log/squid/cache.log
kill -HUP "$(cat /run/squid.pid)"
wait_for 'the new rule' reloaded
kill -TERM "$(cat /run/squid.pid)"
stopped
# A helper writes it, for which Squid does not wait.
wait_for 'the access log' grep -E 'TCP_(MEM_)?HIT/200 .*/large' /var/log/squid/access.log
grep -q 'Exiting normally' /var/log/squid/cache.log
