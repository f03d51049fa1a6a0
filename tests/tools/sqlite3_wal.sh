# shellcheck shell=bash
# The second process writes while the first has the shared index mapped.
monitored sqlite3 data.db <<'SQL'
PRAGMA journal_mode = WAL;
CREATE TABLE numbers(n);
INSERT INTO numbers SELECT value FROM generate_series(1, 20000);
.system sqlite3 data.db 'UPDATE numbers SET n = n + 1'
SELECT sum(n) FROM numbers;
PRAGMA wal_checkpoint(TRUNCATE);
INSERT INTO numbers VALUES (0);
SQL
sqlite3 data.db 'PRAGMA integrity_check; SELECT count(*) FROM numbers'
