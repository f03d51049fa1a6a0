# shellcheck shell=bash
# Runs in the arm64 guest. /share has what linking.rs has built, and a line in `list` for each test program.
set -u
cp /share/ld-musl-aarch64.so.1 /lib
mkdir -p /dev/shm /dev/pts
 (exec -a mount /.busybox -t devpts devpts /dev/pts)
failures=0

# Usage: expect WHAT EXPECTED ACTUAL
expect() {
    [ "$2" = "$3" ] || { echo "FAILED: $1: expected '$2', got '$3'" && failures=$((failures + 1)); } >&2
}

# Prints the command's output and its status.
outcome() {
    rm -rf /tmp/work && mkdir /tmp/work && cd /tmp/work && timeout 300 "$@" </dev/null
    echo "status $?"
}

monitored() {
    outcome mvx exec --timeout 50s "$@"
}

while read -r program options; do
    plugin=$(compgen -G "/share/$program.so")
    # shellcheck disable=SC2086 # Each may be no word, or several.
    bare=$(outcome "/share/$program" $plugin) monitored=$(outcome mvx exec $options -- "/share/$program" $plugin)
    expect "$program, bare" 0 "${bare##*status }"
    expect "$program" "$bare" "$monitored"
done </share/list

chain=()
for subject in /share/subject-*; do
    for leak in leak_data leak_stack; do
        expect "$leak of $subject" 'status 123' "$(monitored "$subject" "$leak" 2>/dev/null)"
    done
    chain+=("$subject" exec)
done
for subject in /share/subject-{static_pie,musl}; do
    expect "leak_code of $subject" 'status 123' "$(monitored "$subject" leak_code 2>/dev/null)"
done
expect 'each kind execs the next' "$(outcome env "${chain[@]}")" "$(monitored --variants 3 env "${chain[@]}")"
expect ldd libc.so.6 "$(monitored ldd /usr/bin/true | grep -o -m1 'libc.so.6' | head -1)"
expect 'a memory error' 1 "$(monitored /share/subject-sanitized overflow 2>&1 | grep -c 'SUMMARY.*heap-buffer-overflow')"

install -m 4755 -o 1 /share/subject-dynamic /tmp/setuid
expect setuid $'0 1\nstatus 0' "$(monitored /tmp/setuid exec)"

get() (
    exec 3<>/dev/tcp/127.0.0.1/8080 && printf 'GET %s HTTP/1.0\r\n\r\n' "$1" >&3 && tail -1 <&3
)

timeout 600 mvx exec --timeout 50s /share/server 127.0.0.1:8080 2>/tmp/server.log &
until get /integers >/dev/null 2>&1 || ! kill -0 $!; do sleep 0.1; done
expect 'answers of a Go server' 10 "$(for _ in {1..10}; do get /work; done | grep -c '[0-9]')"
expect 'an address from a Go server' '' "$(get /leak 2>/dev/null)"
wait $!
expect 'the status of the Go server' 123 $?
expect "the cause in $(</tmp/server.log)" 1 "$(grep -c 'the argument buf of write' /tmp/server.log)"
((failures == 0))
