# shellcheck shell=bash disable=SC2016,SC2034,SC2154 # The driver reads `provokes_divergences`, and sets `served`.
# Under `--on-divergence contain`, four servers replace a worker whose follower has crashed, and go on.
export MVX_ON_DIVERGENCE=contain
provokes_divergences=yes
private_copy /etc
private_empty /var/log /var/lib/postgresql
mkdir -m 755 /run/sshd /var/log/nginx

has_contained() {
    [ "$(grep -c '^  contained: ' "$served_stderr")" = "$1" ]
}

# Usage: crash_follower NAME COUNT
# The youngest follower of that name is a worker's.
crash_follower() {
    kill -KILL "$(pgrep --newest "^mvx1:$1")"
    wait_for "containment $2 of $1" has_contained "$2"
}

page() {
    curl --fail --silent --max-time 60 http://127.0.0.1/
}

# Usage: survives_under_load NAME
survives_under_load() {
    wait_for "$1" page
    setsid wrk -t1 -c4 -d600s http://127.0.0.1/ >/dev/null &
    local load=$! count
    for count in 1 2 3; do
        crash_follower "$1" "$count"
        wait_for "$1 after a crash" page
    done
    kill -INT "$load"
    wait "$load"
    page >/dev/null
    kill -TERM "$served"
    stopped
}

serve nginx -g 'daemon off;'
survives_under_load nginx
expect "deaths in nginx's log" 3 "$(grep -c 'exited on signal 9' /var/log/nginx/error.log)"

echo hello >index.html
cat >apache.conf <<CONFIG
LoadModule mpm_prefork_module /usr/lib/apache2/modules/mod_mpm_prefork.so
LoadModule authz_core_module /usr/lib/apache2/modules/mod_authz_core.so
LoadModule dir_module /usr/lib/apache2/modules/mod_dir.so
ServerName localhost
Listen 127.0.0.1:80
User www-data
Group www-data
PidFile apache.pid
ErrorLog apache.log
DocumentRoot $PWD
CONFIG
serve apache2 -d "$PWD" -f apache.conf -DFOREGROUND
survives_under_load apache2

ssh-keygen -q -t ed25519 -N '' -f key
ssh-keygen -A >/dev/null
login=(ssh -i key -o BatchMode=yes -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -q 127.0.0.1)
serve /usr/sbin/sshd -D -o ListenAddress=127.0.0.1 -o StrictModes=no -o "AuthorizedKeysFile=$PWD/key.pub"
wait_for 'port 22' listening 22
"${login[@]}" 'echo $$; exec sleep 600' >session &
session=$!
wait_for 'the session' test -s session
crash_follower sshd 1
wait_for 'the end of the session' ended "$session"
expect 'the next login' root "$("${login[@]}" id -un)"
kill "$(cat session)"
kill -TERM "$served"
stopped

bin=/usr/lib/postgresql/15/bin
as_postgres=(setpriv --reuid=postgres --regid=postgres --init-groups)
sql=("$bin/psql" --host 127.0.0.1 --username postgres --no-psqlrc --tuples-only --no-align --command)
install -d -o postgres /run/postgresql
"${as_postgres[@]}" "$bin/initdb" --no-sync --auth trust --pgdata /var/lib/postgresql/data >/dev/null
serve "${as_postgres[@]}" "$bin/postgres" -D /var/lib/postgresql/data -h 127.0.0.1
wait_for PostgreSQL "${sql[@]}" 'CREATE TABLE kept AS SELECT 7'
"${sql[@]}" 'SELECT pg_sleep(600)' &>/dev/null &
wait_for 'the query' pgrep --full '^postgres: .* SELECT'
crash_follower postgres 1
wait_for 'the recovery' grep 'redo done' "$served_stderr"
wait_for 'PostgreSQL after a crash' "${sql[@]}" 'SELECT 1'
expect 'data after the recovery' 7 "$("${sql[@]}" 'TABLE kept')"
kill -INT "$served"
stopped
