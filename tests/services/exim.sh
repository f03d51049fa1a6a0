# shellcheck shell=bash disable=SC2154 # The driver sets `served`.
# Exim with Debian's configuration for local delivery only.
private_copy /etc /var/lib/exim4
private_empty /var/log/exim4 /var/spool/exim4 /var/mail
mainlog=/var/log/exim4/mainlog
logs+=("$mainlog" /var/log/exim4/paniclog)
install -d -o Debian-exim -g Debian-exim -m 750 /run/exim4 /var/mail/lists
useradd --create-home --home-dir /run/alice alice

exim=/usr/sbin/exim4
echo 'team: /var/mail/lists/team' >>/etc/aliases

openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN=localhost \
    -keyout /etc/exim4/exim.key -out /etc/exim4/exim.crt 2>/dev/null
chown root:Debian-exim /etc/exim4/exim.key
chmod 640 /etc/exim4/exim.key
cat >>/etc/exim4/update-exim4.conf.conf <<'CONFIG'
dc_eximconfig_configtype='local'
dc_local_interfaces='127.0.0.1'
dc_use_split_config='false'
CONFIG
# Debian lets loopback clients relay, so that list is changed for the test of a rejected relay.
cat >/etc/exim4/exim4.conf.localmacros <<CONFIG
MAIN_TLS_ENABLE = yes
MAIN_RELAY_NETS = 192.0.2.1
SYSTEM_ALIASES_USER = Debian-exim
SYSTEM_ALIASES_FILE_TRANSPORT = address_file
queue_only_file = $PWD/queue_only
CONFIG
update-exim4.conf

# Usage: send RECIPIENT TEXT
# Sends a message after STARTTLS. The output is curl's trace of the dialogue.
send() {
    printf 'From: sender@localhost\nTo: %s\nSubject: test\n\n%s\n' "$1" "$2" |
        curl --silent --verbose --max-time 100 --ssl-reqd --cacert /etc/exim4/exim.crt --crlf \
            --mail-from sender@localhost --mail-rcpt "$1" --upload-file - smtp://localhost/client.test 2>&1
}

# Usage: has_logged COUNT TEXT
has_logged() {
    [ "$(grep -c "$2" "$mainlog")" = "$1" ]
}

serve "$exim" -bdf -q30m
wait_for 'port 25' listening 25
# The daemon begins with a queue run, which must not find the message for alice.
wait_for 'the first queue run' has_logged 1 'End queue run'

expect_match 'a message for the alias' '^< 250 OK id=' "$(send team@localhost 'the first message')"
wait_for 'the delivery' has_logged 1 Completed
expect_match 'the body in the mailbox' '^the first message$' "$(cat /var/mail/lists/team)"
expect_match 'TLS in the Received header' 'with esmtps +\(TLS1\.3\)' "$(cat /var/mail/lists/team)"
expect_match 'relaying' '^< 550 relay not permitted' "$(send someone@example.test refused)"

# Exim sleeps for 3 seconds if a mailbox is locked, so concurrent messages are queued and then delivered in turn.
touch queue_only
clients=()
for number in {1..6}; do
    send alice@localhost "queued message $number" >"trace.$number" &
    clients+=($!)
done
succeeded 'concurrent messages' "${clients[@]}"
rm queue_only
expect 'messages in the queue' 6 "$("$exim" -bpc)"
monitored "$exim" -q
expect 'messages in the queue after a queue run' 0 "$("$exim" -bpc)"
expect 'the mailbox of alice' "$(printf 'queued message %d\n' {1..6})" "$(grep ^queued /var/mail/alice | sort)"
expect 'the owner of that mailbox' alice "$(stat -c %U /var/mail/alice)"

echo 'smtp_banner = reloaded' >>/etc/exim4/exim4.conf.localmacros
update-exim4.conf
kill -HUP "$served"
wait_for 'the reload' has_logged 2 'daemon started'
wait_for 'the queue run after the reload' has_logged 3 'End queue run'
expect_match 'the banner after the reload' '^< 220 reloaded' "$(send team@localhost 'the last message')"
wait_for 'the delivery after the reload' has_logged 8 Completed
expect_match 'the last body in the mailbox' '^the last message$' "$(cat /var/mail/lists/team)"

kill -TERM "$served"
stopped
[ ! -s /var/log/exim4/paniclog ] || fail 'the panic log is not empty'
