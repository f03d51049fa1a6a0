# shellcheck shell=bash disable=SC2154 # The driver sets `served` and `served_stderr`.
# Prints how many of pgbench's transactions PostgreSQL commits in a second, over LOAD_SECONDS.
private_copy /etc/postgresql
# The data is in memory, so that no disk sets the pace.
private_empty /var/lib/postgresql
install -d -o postgres -g postgres -m 2775 /run/postgresql
bin=/usr/lib/postgresql/15/bin
data=/var/lib/postgresql/15/main
config=/etc/postgresql/15/main
as_postgres=(setpriv --reuid=postgres --regid=postgres --init-groups)
echo "listen_addresses = '127.0.0.1'" >"$config/conf.d/bench.conf"
echo password >password
# Clients connect over TCP, with TLS and SCRAM.
export PGHOST=127.0.0.1 PGUSER=postgres PGPASSWORD=password

# Bare, since it is not measured.
"${as_postgres[@]}" "$bin/initdb" --pgdata "$data" --pwfile password --auth scram-sha-256 >initdb.log
serve "${as_postgres[@]}" "$bin/postgres" -D "$data" -c "config_file=$config/postgresql.conf"
wait_for 'the start' grep 'ready to accept connections' "$served_stderr"

"$bin/pgbench" --initialize --quiet
"$bin/pgbench" --no-vacuum --client 4 --time "$LOAD_SECONDS" | awk '$1 == "tps" { print $3 }'

# SIGINT is the fast shutdown.
kill -INT "$served"
stopped
