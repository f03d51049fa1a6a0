# shellcheck shell=bash disable=SC2154 # The driver sets the variables of `serve`.
# Dovecot: IMAP login through PAM, append, fetch, search, TLS and a reload.

private_copy /etc
private_empty /home /var/mail /var/lib/dovecot
useradd --no-log-init --create-home --password "$(openssl passwd -6 secret)" mailuser
start_syslog
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN=localhost \
    -keyout /etc/dovecot/test.key -out /etc/dovecot/test.pem 2>/dev/null
cat >/etc/dovecot/local.conf <<'EOF'
listen = 127.0.0.1
ssl_cert = </etc/dovecot/test.pem
ssl_key = </etc/dovecot/test.key
auth_verbose = yes
auth_debug = yes
mail_debug = yes
verbose_ssl = yes
auth_failure_delay = 0
EOF
# Otherwise a wrong password takes two seconds.
sed -i 's/pam_unix.so/& nodelay/' /etc/pam.d/common-auth
imap() { curl -sS --max-time 120 --cacert /etc/dovecot/test.pem --user mailuser:secret "$@"; }
reloaded() { imap --verbose imap://localhost/ 2>&1 | grep 'OK .* reloaded'; }

serve dovecot -F
wait_for dovecot grep -q 'starting up for imap' syslog
expect_match 'mailbox list' INBOX "$(imap imap://localhost/)"
{
    printf 'From: sender@example.test\r\nSubject: greeting\r\n\r\n'
    seq -f $'line %g\r' 5000
} >message
imap --upload-file message imap://localhost/INBOX
imap 'imaps://localhost/INBOX;UID=1' | cmp - message
expect_match 'search after STARTTLS' '^\* SEARCH 1\s*$' "$(imap --ssl-reqd 'imap://localhost/INBOX?SUBJECT%20greeting')"
clients=()
for client in {1..4}; do
    imap -o "fetched.$client" 'imap://localhost/INBOX;UID=1' &
    clients+=($!)
done
succeeded 'concurrent fetches' "${clients[@]}"
for client in {1..4}; do cmp message "fetched.$client"; done
status=0
imap imap://localhost/ -X 'EXAMINE Missing' 2>/dev/null || status=$?
expect 'curl status for a missing mailbox' 21 "$status"

echo 'login_greeting = reloaded' >>/etc/dovecot/local.conf
doveadm reload
wait_for 'the new greeting' reloaded
expect_match 'mailbox after the reload' 'MESSAGES 1' "$(imap imap://localhost/ -X 'STATUS INBOX (MESSAGES)')"

# Last, because a failure delays later logins from the same address.
status=0
imap --user mailuser:wrong imap://localhost/ 2>/dev/null || status=$?
expect 'curl status for a wrong password' 67 "$status"
wait_for 'the logged failure' grep -q 'pam_authenticate() failed' syslog
# "doveadm stop" sends the same signal, but waits only three seconds.
kill -TERM "$served"
stopped
