# shellcheck shell=bash disable=SC2154 # The driver sets the variables of `serve`.
# Go: its build command, an HTTPS server with and without cgo, and Caddy.
export GOCACHE=$PWD/cache GOPROXY=off GOFLAGS=-buildvcs=false HOME=$PWD
go=/usr/bin/go
cp "$(dirname "${BASH_SOURCE[0]}")/go/server.go" .
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN=localhost \
    -keyout key.pem -out certificate.pem 2>/dev/null
get() { curl --no-progress-meter --max-time 60 --cacert certificate.pem "https://localhost:8443$1"; }

monitored "$go" build -o with_cgo server.go
CGO_ENABLED=0 "$go" build -o static server.go
expect_match 'the build with cgo' libc.so "$(ldd with_cgo)"

for server in with_cgo static; do
    serve "./$server" 127.0.0.1:8443 certificate.pem key.pem
    wait_for "$server" listening 8443
    wrk -t1 -c8 -d2s https://127.0.0.1:8443/work >load
    ! grep Non-2xx load || fail "$server gave errors"
    expect_match 'a map with integer keys' '^-?[0-9]+$' "$(get /integers)"
    expect_match 'statistics of memory' GCSys "$(get /memory)"
    (($(get /collections) > 0)) || fail 'the collector has not run'
    kill -TERM "$served"
    stopped

    for attack in leak peek; do
        serve "./$server" 127.0.0.1:8443 certificate.pem key.pem
        wait_for "$server" listening 8443
        leader=$(ss -Hltnp 'sport = :8443' | grep -oP 'pid=\K[0-9]+' | head -1)
        # The first of the runtime's own mappings.
        address=$(grep -m1 -oP '^[2-4][0-9a-f]{11}(?=-\S+ rw)|^1[1-9a-f][0-9a-f]{10}(?=-\S+ rw)' "/proc/$leader/maps")
        expect "the answer to $attack" '' "$(get "/$attack?$address" 2>/dev/null)"
        stopped 123
        rm "$served_stderr"
    done
done

mkdir site
seq 20000 >site/numbers
printf '{\nadmin localhost:2019\nauto_https off\n}\nhttp://127.0.0.1:8080 {\nbind 127.0.0.1\nencode gzip\nlog\nroot * site\nfile_server\n}\n' >Caddyfile
serve caddy run
wait_for caddy listening 8080
curl -sS --compressed http://127.0.0.1:8080/numbers | cmp - site/numbers
wrk -t1 -c8 -d1s http://127.0.0.1:8080/numbers >load
sed -i 's/^file_server/respond reloaded/' Caddyfile
caddy reload 2>/dev/null
expect 'the answer after a reload' reloaded "$(curl -sS http://127.0.0.1:8080/)"
kill -TERM "$served"
stopped
