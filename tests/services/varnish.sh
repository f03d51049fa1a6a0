# shellcheck shell=bash disable=SC2154 # The driver sets `served`.
# Varnish with the command line of Debian's unit. It runs the C compiler on each VCL file and loads the result.
private_copy /etc/varnish
private_empty /var/lib/varnish
logs+=(backend.log)

# Each response holds a count of the requests for its path, which shows whether it came from the cache.
python3 -I - 2>backend.log <<'PYTHON' &
import collections, http.server

counts = collections.Counter()

class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path == "/broken":
            return  # Closes the connection without a response.
        counts[self.path] += 1
        body = f"{self.path} {counts[self.path]}".encode()
        if self.path == "/large":
            body = open("large", "rb").read()
        self.send_response(200)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)

http.server.ThreadingHTTPServer(("127.0.0.1", 8080), Handler).serve_forever()
PYTHON
head -c 2M /dev/urandom >large
wait_for 'the backend' listening 8080

url=http://127.0.0.1:6081

get() {
    curl --silent --show-error --max-time 100 "$url$1" "${@:2}"
}

admin() {
    varnishadm -t 100 "$@"
}

has_counted_hits() {
    (($(varnishstat -1 -f MAIN.cache_hit | awk '{ print $2 }') >= $1))
}

serve /usr/sbin/varnishd -j unix,user=vcache -F -a 127.0.0.1:6081 -T 127.0.0.1:6082 \
    -f /etc/varnish/default.vcl -S /etc/varnish/secret -s malloc,256m
wait_for 'the start' grep 'said Child starts' "$served_stderr"

expect 'a miss' '/page 1' "$(get /page)"
expect 'a hit' '/page 1' "$(get /page)"
expect 'a request with a cookie, which bypasses the cache' '/page 2' "$(get /page --cookie a=b)"
get /large | cmp - large
get /large | cmp - large
expect 'requests for /large at the backend' 1 "$(grep -c 'GET /large' backend.log)"
expect 'a backend error' 503 "$(get /broken --output /dev/null --write-out '%{http_code}')"

report=$(wrk --threads 1 --connections 8 --duration 1s --timeout 100s "$url/page")
expect_match 'wrk' '^ *[1-9][0-9]* requests in' "$report"
expect 'errors in wrk' '' "$(grep -E 'Socket errors|Non-2xx' <<<"$report")"
# varnishstat reads the counters from a file that the server has mapped shared.
wait_for 'the hits in the counters' has_counted_hits "$(awk '/requests in/ { print $1 }' <<<"$report")"

cat /etc/varnish/default.vcl - >/etc/varnish/new.vcl <<'VCL'
sub vcl_deliver {
    set resp.http.X-Reloaded = "yes";
}
VCL
admin vcl.load new /etc/varnish/new.vcl
admin vcl.use new
expect 'a hit with the new VCL' '/page 1 yes' "$(get /page --write-out ' %header{x-reloaded}')"
admin ban req.url == /page
expect 'a miss after a ban' '/page 3' "$(get /page)"

kill -TERM "$served"
stopped
# The manager restarts a child that crashes, and clients may not notice.
expect 'starts of the child' 1 "$(grep -c 'said Child starts' "$served_stderr")"
expect 'crashes of the child' '' "$(grep -E 'Panic|died' "$served_stderr")"
