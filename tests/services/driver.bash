#!/bin/bash
# Usage, as root, in an empty directory that all users can enter: driver.bash SCENARIO [PREFIX]...
# Runs a scenario, in which `serve` and `monitored` run a command behind PREFIX. All else in it runs bare.
# The scenario has its own network (only loopback), mounts, process ids, System V IPC, host name, /dev and /run.
# If FOLLOWER_KEY names a key file, `mvx follow` listens there on 127.0.0.1:7420, for PREFIX to use.
set -Eeuo pipefail

if [ -z "${SERVICES_UNSHARED-}" ]; then
    # Process 1 is a shell because it has to reap orphans. When it ends, the kernel kills all that is left.
    # shellcheck disable=SC2016 # That shell expands it.
    SERVICES_UNSHARED=1 exec unshare --net --mount --ipc --uts --pid --mount-proc --kill-child \
        bash -c '"$@"; exit' init timeout --foreground --verbose --kill-after=10 600 bash "$0" "$@"
fi
unset SERVICES_UNSHARED
exec </dev/null

scenario=$1
prefix=("${@:2}")
driver_files=$PWD/.driver
# The process id of the command that `serve` started last, and the file with its standard error.
served=
served_stderr=
# Files to print if the scenario fails. A scenario adds its server's logs.
logs=()

fail() {
    echo "FAILED: $*" >&2
    exit 1
}

# Usage: expect WHAT EXPECTED ACTUAL
expect() {
    [ "$2" = "$3" ] || fail "$1: expected '$2', got '$3'"
}

# Usage: expect_match WHAT EXTENDED_REGEX TEXT
expect_match() {
    grep -qE -- "$2" <<<"$3" || fail "$1: no line matches '$2' in '$3'"
}

# Runs a command behind the prefix and waits for it. Its standard error is passed on when it has ended.
# Like `serve`, it starts a new session, because some programs signal their whole process group.
monitored() {
    local stderr status=0
    stderr=$(mktemp "$driver_files/XXXXXX.stderr")
    setsid --wait "${prefix[@]}" "$@" 2>>"$stderr" || status=$?
    cat "$stderr" >&2
    return "$status"
}

# Starts a daemon behind the prefix, in the background. Sets `served` and `served_stderr`.
serve() {
    served_stderr=$(mktemp "$driver_files/XXXXXX.stderr")
    logs+=("$served_stderr")
    # Bash makes background commands ignore SIGINT and SIGQUIT, which a service manager does not.
    setsid env --default-signal=INT,QUIT "${prefix[@]}" "$@" 2>>"$served_stderr" &
    served=$!
}

# Usage: ended PID
ended() {
    ! kill -0 "$1" 2>/dev/null
}

# Usage: listening TCP_PORT
listening() {
    [ -n "$(ss --no-header --listening --tcp --numeric "sport = :$1")" ]
}

# Usage: wait_for WHAT COMMAND...
# Repeats the command until it succeeds. Status 0 of the served command is no failure: a daemon may fork and exit.
wait_for() {
    local what=$1 deadline=$((SECONDS + 120))
    shift
    until "$@" >"$driver_files/poll" 2>&1; do
        if [ -n "$served" ] && ended "$served"; then
            wait "$served" || fail "waiting for $what: the server ended with status $?"
        fi
        ((SECONDS < deadline)) || fail "timed out waiting for $what: $(cat "$driver_files/poll")"
        sleep 0.05
    done
}

# Usage: stopped [STATUS]
# Waits for the served command to end, with status 0 unless another is given.
stopped() {
    local pid=$served status=0
    served=
    wait_for 'the server to end' ended "$pid"
    wait "$pid" || status=$?
    expect 'exit status of the server' "${1-0}" "$status"
}

# Usage: succeeded WHAT PID...
# Waits for background clients, each of which must end with status 0.
succeeded() {
    local pid
    for pid in "${@:2}"; do
        wait "$pid" || fail "$1: a client ended with status $?"
    done
}

# Mounts an empty tmpfs, with the same owner and mode, on each directory.
private_empty() {
    local directory
    for directory; do
        mount -t tmpfs -o "$(stat -L -c mode=%a,uid=%u,gid=%g "$directory")" tmpfs "$directory"
    done
}

# Mounts a copy on each directory or file, so that changes do not reach the host. After `private_copy /etc`,
# useradd works.
private_copy() {
    local path copy
    for path; do
        copy=$(mktemp -d "$driver_files/copies/XXXXXX")/copy
        cp --archive --one-file-system "$(realpath "$path")" "$copy"
        mount --bind "$copy" "$path"
    done
}

# Listens on /dev/log and writes each message as a line of the file `syslog`.
start_syslog() {
    logs+=("$PWD/syslog")
    python3 -Ic '
import os, socket
listener = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
os.umask(0)
listener.bind("/dev/log")
while True:
    os.write(1, listener.recv(65536).rstrip(b"\0\n") + b"\n")
' >>syslog &
    wait_for /dev/log test -S /dev/log
}

driver_exit() {
    local status=$? pid log
    # A background command that gets a signal before its exec runs this trap too.
    ((BASHPID == $$)) || return 0
    trap - ERR
    set +e
    # A monitor that has just stopped the server may still be explaining why.
    if [ -n "$served" ] && kill -TERM "$served" 2>/dev/null; then
        timeout 10 tail --pid="$served" --sleep-interval=0.05 -f /dev/null
    fi
    for pid in $(jobs -pr); do
        kill -KILL "$pid"
        wait "$pid"
    done 2>/dev/null
    if [ -z "${provokes_divergences-}" ] && grep -qs '^mvx: .*: variants diverged' "$driver_files"/*.stderr; then
        echo 'FAILED: the variants diverged' >&2
        status=1
    fi
    if ((status != 0)); then
        for log in "${logs[@]}"; do
            [ ! -s "$log" ] || tail --verbose --lines=60 "$log" >&2
        done
    fi
    for log in "$driver_files"/*.stderr; do
        [ ! -e "$log" ] || awk '!/^[ \t]/ { message = /^mvx:/ } message' "$log" >&2
    done
    exit "$status"
}
trap driver_exit EXIT
trap 'exit 143' TERM
# A subshell's failure is reported where its status or output is checked.
trap '((BASH_SUBSHELL)) || echo "FAILED: ${BASH_SOURCE[0]##*/}:$LINENO: $BASH_COMMAND" >&2' ERR

ip link set lo up
mkdir -p "$driver_files/copies"
mount -t tmpfs tmpfs "$driver_files/copies"
# Sockets with a path ignore the network namespace, so those of the host are hidden.
private_copy /dev
rm -f /dev/log
mount -t devpts -o newinstance,gid=tty,mode=620,ptmxmode=666 devpts /dev/pts
mount -t tmpfs tmpfs /dev/shm
private_empty /run
mkdir -m 1777 /run/lock
# MariaDB, as it starts, deletes the temporary tables of every other server that it finds there.
export TMPDIR=$driver_files/tmp
mkdir -m 1777 "$TMPDIR"
# Many servers look up their host name, and no name server can be reached.
hostname localhost

if [ -n "${FOLLOWER_KEY-}" ]; then
    logs+=("$driver_files/follower")
    setsid "${prefix[0]}" follow --listen 127.0.0.1:7420 --key "$FOLLOWER_KEY" --allow / 2>"$driver_files/follower" &
    disown
    wait_for 'mvx follow' listening 7420
fi

# shellcheck source=/dev/null
source "$scenario"
