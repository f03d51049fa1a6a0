# shellcheck shell=bash disable=SC2154 # The driver sets `served` and `served_stderr`.
# MariaDB with Debian's configuration.
private_empty /var/lib/mysql
install -d -o mysql -m 755 /run/mysqld
as_mysql=(setpriv --reuid=mysql --regid=mysql --init-groups)
logs+=(install.log bare.log)

# Over the Unix socket, where the server checks the client's user id.
as_root() {
    mariadb --batch --skip-column-names "$@"
}

# Usage: as_alice PASSWORD [OPTION]...
as_alice() {
    mariadb --batch --skip-column-names --host 127.0.0.1 --user alice --password="$1" "${@:2}" bank
}

# Usage: transfers ACCOUNT
# Prints 50 transactions that each move 1 to account 0, so that clients wait for its row lock, and one rollback.
transfers() {
    for _ in {1..50}; do
        echo "BEGIN;
            UPDATE accounts SET balance = balance + 1 WHERE id = 0;
            UPDATE accounts SET balance = balance - 1 WHERE id = $1;
            INSERT INTO transfers (account) VALUES ($1);
            COMMIT;"
    done
    echo "BEGIN; UPDATE accounts SET balance = 0 WHERE id = $1; ROLLBACK;"
}

check_totals() {
    expect "balances, total and number of transfers $1" '1200 950 950 950 950 5000 200' "$(
        as_alice right-password --execute 'SELECT balance FROM accounts ORDER BY id;
            SELECT sum(balance) FROM accounts; SELECT count(*) FROM transfers' | xargs
    )"
}

# These are the options of the package's postinst script.
monitored bash /usr/bin/mariadb-install-db --rpm --cross-bootstrap --user=mysql --disable-log-bin --skip-test-db \
    >install.log
serve "${as_mysql[@]}" /usr/sbin/mariadbd
wait_for 'the start' grep 'ready for connections' "$served_stderr"

as_root <<'SQL'
CREATE DATABASE bank;
USE bank;
CREATE TABLE accounts (id INT PRIMARY KEY, balance INT NOT NULL) ENGINE InnoDB;
CREATE TABLE transfers (id INT AUTO_INCREMENT PRIMARY KEY, account INT NOT NULL) ENGINE InnoDB;
INSERT INTO accounts SELECT seq, 1000 FROM seq_0_to_4;
CREATE USER alice@localhost IDENTIFIED BY 'right-password';
GRANT ALL ON bank.* TO alice@localhost;
SQL
expect 'login with a password' alice@localhost "$(as_alice right-password --execute 'SELECT current_user()')"
expect_match 'a wrong password' '^ERROR 1045 .*Access denied' "$(as_alice wrong --execute 'SELECT 1' 2>&1)"
expect_match 'a duplicate key' '^ERROR 1062 ' \
    "$(as_alice right-password --execute 'INSERT INTO accounts VALUES (0, 0)' 2>&1)"

clients=()
for account in {1..4}; do
    transfers "$account" | as_alice right-password &
    clients+=($!)
done
succeeded 'concurrent transactions' "${clients[@]}"
check_totals 'after the transactions'

as_root --execute 'FLUSH TABLES; FLUSH LOGS'
mariadb-admin reload
check_totals 'after the reload'

kill -TERM "$served"
stopped
expect_match 'the stop in the log' 'mariadbd: Shutdown complete' "$(cat "$served_stderr")"

setsid "${as_mysql[@]}" /usr/sbin/mariadbd 2>bare.log &
bare=$!
wait_for 'the bare start' grep 'ready for connections' bare.log
expect 'crash recovery in the bare start' '' "$(grep -i 'crash recovery' bare.log)"
check_totals 'in the bare server'
expect 'CHECK TABLE' 'OK OK' "$(as_root --execute 'CHECK TABLE bank.accounts, bank.transfers' | cut -f 4 | xargs)"
kill -TERM "$bare"
wait "$bare"
