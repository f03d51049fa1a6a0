# shellcheck shell=bash disable=SC2154 # The driver sets `served` and `served_stderr`.
# PostgreSQL with the configuration of Debian's default cluster. Its processes share memory.
private_copy /etc/postgresql
private_empty /var/lib/postgresql
install -d -o postgres -g postgres -m 2775 /run/postgresql
bin=/usr/lib/postgresql/15/bin
data=/var/lib/postgresql/15/main
config=/etc/postgresql/15/main
as_postgres=(setpriv --reuid=postgres --regid=postgres --init-groups)
server=("${as_postgres[@]}" "$bin/postgres" -D "$data" -c "config_file=$config/postgresql.conf")
echo "listen_addresses = '127.0.0.1'" >"$config/conf.d/test.conf"
echo right-password >password
# Clients connect over TCP, with TLS and SCRAM.
export PGHOST=127.0.0.1 PGUSER=postgres PGPASSWORD=right-password

sql() {
    "$bin/psql" --no-psqlrc --quiet --tuples-only --no-align --set ON_ERROR_STOP=1 --command "$1"
}

is_ready() {
    grep 'ready to accept connections' "$1"
}

has_reloaded() {
    [ "$(sql 'SHOW work_mem')" = 7MB ]
}

# Each pgbench transaction adds the same amount to all four tables.
sums() {
    sql 'SELECT (SELECT count(*) FROM pgbench_history), (SELECT sum(delta) FROM pgbench_history),
        (SELECT sum(abalance) FROM pgbench_accounts), (SELECT sum(tbalance) FROM pgbench_tellers),
        (SELECT sum(bbalance) FROM pgbench_branches)'
}

# Usage: run_pgbench EXPECTED_TOTAL_OF_TRANSACTIONS
# Sets `committed` to the sums.
run_pgbench() {
    expect_match pgbench 'actually processed: 200/200' "$("$bin/pgbench" --no-vacuum --client 4 --transactions 50)"
    committed=$(sums)
    expect_match 'sums after pgbench' "^$1(\\|-?[0-9]+)\\1\\1\\1\$" "$committed"
}

# Usage: check_bare LOG
check_bare() {
    logs+=("$1")
    setsid "${server[@]}" 2>"$1" &
    local pid=$!
    wait_for 'the bare start' is_ready "$1"
    expect "sums in $1" "$committed" "$(sums)"
    kill -INT "$pid"
    wait "$pid"
}

# Prints a process id and those of all its descendants, parents first.
process_tree() {
    local child
    echo "$1"
    for child in $(pgrep --parent "$1"); do
        process_tree "$child"
    done
}

monitored "${as_postgres[@]}" "$bin/initdb" --pgdata "$data" --pwfile password \
    --auth-local peer --auth-host scram-sha-256 >initdb.log
serve "${server[@]}"
wait_for 'the start' is_ready "$served_stderr"

"$bin/pgbench" --initialize --quiet
run_pgbench 200

parallel='SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0; SET min_parallel_table_scan_size = 0;'
query='SELECT sum(aid), count(filler) FROM pgbench_accounts'
expect_match 'a parallel plan' 'Workers Launched: 2' "$(sql "$parallel EXPLAIN ANALYZE $query")"
expect 'a parallel query' '5000050000|100000' "$(sql "$parallel $query")"

sql CHECKPOINT
wait_for 'the checkpoint in the log' grep 'checkpoint complete' "$served_stderr"
expect_match 'an error' 'ERROR: +division by zero' "$(sql 'SELECT 1 / 0' 2>&1)"
expect_match 'a wrong password' 'password authentication failed' "$(PGPASSWORD=wrong sql 'SELECT 1' 2>&1)"

echo 'work_mem = 7MB' >>"$config/conf.d/test.conf"
kill -HUP "$served"
wait_for 'the reload' has_reloaded

# SIGINT is the fast shutdown, which Debian's unit uses.
kill -INT "$served"
stopped
# The server restarts after one of its processes crashes.
expect 'starts of the server' 1 "$(is_ready "$served_stderr" | wc -l)"
check_bare after_stop.log
expect_match 'state after the stop' 'database system was shut down at' "$(cat after_stop.log)"

serve "${server[@]}"
wait_for 'the second start' is_ready "$served_stderr"
run_pgbench 400
# Each child of the server has its own session, so no process group holds them all.
mapfile -t processes < <(process_tree "$served")
# A backend whose client has left may have ended by now.
kill -KILL "${processes[@]}" 2>/dev/null || true
stopped 137
for pid in "${processes[@]}"; do
    wait_for "process $pid to end" ended "$pid"
done
check_bare after_kill.log
expect_match 'recovery after SIGKILL' 'redo done' "$(cat after_kill.log)"
