# shellcheck shell=bash disable=SC2154 # The driver sets the variables of `serve`.
# CPython hashes objects by address, so the order of sets and some log lines depend on the memory layout.

python=/usr/bin/python3
cat >fresh.py <<'EOF'
def kind(word):
    return "colour" if word in {"red", "green", "blue", None, 1.5} else "other"
EOF
output=$(monitored "$python" -c 'import fresh; print(fresh.kind("red"))')
expect 'first import' colour "$output"
monitored "$python" -v -c 'import fresh; assert fresh.kind(None) == "colour"' 2>imports
expect_match 'import from the .pyc' 'code object from .*__pycache__/fresh.*\.pyc' "$(cat imports)"

cat >sets.py <<'EOF'
class Item:
    def __init__(self, number):
        self.number = number

for item in {Item(number) for number in range(500)}:
    print(item.number)
EOF
output=$(monitored "$python" sets.py)
expect 'set of objects' "$(seq 0 499)" "$(sort -n <<<"$output")"

cat >pool.py <<'EOF'
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
import tempfile

def square(number):
    with tempfile.NamedTemporaryFile("w", dir=directory) as file:
        print(number * number, file=file, flush=True)
        return int(Path(file.name).read_text())

with tempfile.TemporaryDirectory() as directory, ThreadPoolExecutor(4) as pool:
    for future in as_completed([pool.submit(square, number) for number in range(40)]):
        print(future.result())
    assert isinstance(pool.submit(square, None).exception(), TypeError)
assert not Path(directory).exists()
EOF
output=$(monitored "$python" pool.py)
expect 'thread pool' "$(seq 0 39 | awk '{ print $1 * $1 }')" "$(sort -n <<<"$output")"

cat >logs.py <<'EOF'
import logging

class Connection:
    pass

logging.basicConfig(level=logging.DEBUG, format="%(asctime)s %(thread)d %(message)s",
                    handlers=[logging.StreamHandler(), logging.FileHandler("app.log")])
logging.debug("opened %r", Connection())
try:
    {}[Connection()]
except KeyError:
    logging.exception("lookup failed")
EOF
monitored "$python" logs.py 2>stderr.log
for log in app.log stderr.log; do
    expect_match "default repr in $log" 'opened <__main__.Connection object at 0x[0-9a-f]+>' "$(cat "$log")"
    expect_match "traceback in $log" '^KeyError: <__main__.Connection' "$(cat "$log")"
done

output=$(monitored "$python" -c '
import subprocess
print(subprocess.check_output("sort -rn | head -n 2 | paste -s -d+", shell=True, text=True, input="3\n10\n7\n"))')
expect 'shell pipeline' 10+7 "$output"

mkdir site
for number in {1..20}; do echo "page $number" >"site/$number.txt"; done
get() { curl --no-progress-meter --max-time 120 "http://127.0.0.1:$port$1" "${@:2}"; }
check_server() {
    wait_for http.server listening "$port"
    expect pages "$(seq -f 'page %g' 20)" "$(get '/[1-20].txt' --parallel --parallel-max 4 | sort -V)"
    expect_match listing 'href="20.txt"' "$(get /)"
    expect 'missing page' 404 "$(get /missing -o /dev/null -w '%{http_code}')"
    expect 'unknown method' 501 "$(get / -X PATCH -o /dev/null -w '%{http_code}')"
    expect_match 'access log' '"GET /missing HTTP/1.1" 404' "$(cat "$served_stderr")"
}

port=8000
serve "$python" -m http.server --bind 127.0.0.1 --directory site "$port"
check_server
kill -INT "$served"
stopped

# Here the first program is a shell, which forks before it executes Python.
port=8001
serve sh -c "sh -c 'echo \$\$ >pid; exec $python -m http.server --bind 127.0.0.1 --directory site $port' && touch done"
check_server
kill -INT "$(cat pid)"
stopped
[ -e 'done' ] || fail 'the shell did not continue after Python'
