# shellcheck shell=bash
# A process outside the run writes the database, whose shared index the monitored one has mapped.
sqlite3 data.db 'PRAGMA journal_mode = WAL; CREATE TABLE numbers(n)'
mkfifo questions answers
monitored sqlite3 data.db <questions >answers &
exec 3>questions 4<answers
for round in {1..20}; do
    sqlite3 -cmd '.timeout 60000' data.db "INSERT INTO numbers SELECT value FROM generate_series(1, ${round}00)"
    echo 'INSERT INTO numbers VALUES (0); SELECT count(*), sum(n) FROM numbers;' >&3
    read -r answer <&4
    echo "$answer"
done
exec 3>&-
wait $!
rm questions answers
