# shellcheck shell=bash
monitored sqlite3 data.db <<'SQL'
CREATE TABLE squares(n INTEGER PRIMARY KEY, square);
INSERT INTO squares SELECT value, value * value FROM generate_series(1, 20000);
CREATE INDEX by_square ON squares(square);
BEGIN; DELETE FROM squares; ROLLBACK;
DELETE FROM squares WHERE n % 3 = 0;
VACUUM;
SELECT count(*), sum(square), length(hex(randomblob(8))) FROM squares;
PRAGMA integrity_check;
SQL
