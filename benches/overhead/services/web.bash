# shellcheck shell=bash
# Writes a page of 4 KB for a web server, and loads that server.
head -c 3072 /dev/urandom | base64 --wrap=0 >index.html

# Usage: print_requests PORT
print_requests() {
    wait_for "port $1" curl --fail "http://127.0.0.1:$1/index.html"
    wrk -t1 -c10 "-d${LOAD_SECONDS}s" "http://127.0.0.1:$1/index.html" | awk '/Non-2xx/ { exit 1 } /^Requests/ { print $2 }'
}
