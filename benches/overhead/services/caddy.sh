# shellcheck shell=bash
# Caddy, which is written in Go, as a file server.
# shellcheck source=benches/overhead/services/web.bash
source "${BASH_SOURCE[0]%/*}/web.bash"
serve caddy file-server --listen 127.0.0.1:80
print_requests 80
