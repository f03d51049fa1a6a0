# shellcheck shell=bash
# haproxy in front of a bare lighttpd.
# shellcheck source=benches/overhead/services/web.bash
source "${BASH_SOURCE[0]%/*}/web.bash"
printf 'server.document-root = "%s"\nserver.bind = "127.0.0.1"\nserver.port = 81\n' "$PWD" >lighttpd.conf
lighttpd -f lighttpd.conf 2>/dev/null
cat >haproxy.cfg <<CONFIG
listen site
    mode http
    timeout connect 5s
    timeout client 50s
    timeout server 50s
    bind 127.0.0.1:80
    server origin 127.0.0.1:81
CONFIG
serve haproxy -db -f haproxy.cfg
print_requests 80
