# shellcheck shell=bash disable=SC2154 # The driver sets the variables of `serve`.
# vsftpd with its seccomp sandbox: login through PAM, passive and active transfers, TLS and a reload.
# The package conflicts with proftpd-core, so VSFTPD_ROOT may name a directory where "dpkg-deb -x" unpacked it.

root=${VSFTPD_ROOT-}
cp "$root/etc/vsftpd.conf" vsftpd.conf
cp "$root/etc/pam.d/vsftpd" vsftpd.pam
private_copy /etc
private_empty /home /var/log
cp vsftpd.pam /etc/pam.d/vsftpd
useradd --no-log-init --create-home --shell /bin/sh --password "$(openssl passwd -6 secret)" ftpuser
# Otherwise a wrong password takes two seconds.
sed -i 's/pam_unix.so/& nodelay/' /etc/pam.d/common-auth
mkdir -p /run/vsftpd/empty
logs+=(/var/log/vsftpd.log)
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN=localhost \
    -keyout key.pem -out cert.pem 2>/dev/null
# Later lines override earlier ones.
cat vsftpd.conf - >/etc/vsftpd.conf <<EOF
listen=YES
listen_ipv6=NO
listen_address=127.0.0.1
write_enable=YES
log_ftp_protocol=YES
debug_ssl=YES
delay_failed_login=0
ssl_enable=YES
force_local_logins_ssl=NO
force_local_data_ssl=NO
rsa_cert_file=$PWD/cert.pem
rsa_private_key_file=$PWD/key.pem
EOF
client() { curl -sS --ipv4 --max-time 120 --cacert cert.pem --user ftpuser:secret "ftp://localhost/$1" "${@:2}"; }
client_status() { client "$@" >/dev/null 2>&1 && echo 0 || echo $?; }
reloaded() { client '' --verbose 2>&1 | grep '220 reloaded'; }

serve "$root/usr/sbin/vsftpd" /etc/vsftpd.conf
wait_for vsftpd listening 21
head -c 300000 /dev/urandom >data
client files/data --ftp-create-dirs --upload-file data
cmp data /home/ftpuser/files/data
client files/data --ftp-port 127.0.0.1 | cmp - data
client files/data --ssl-reqd | cmp - data
expect_match listing ' 300000 .* data' "$(client files/)"
clients=()
for number in {1..5}; do
    client files/data -o "fetched.$number" &
    clients+=($!)
done
succeeded 'concurrent downloads' "${clients[@]}"
for number in {1..5}; do cmp data "fetched.$number"; done
expect 'curl status for a missing file' 78 "$(client_status missing)"
expect 'curl status for a wrong password' 67 "$(client_status '' --user ftpuser:wrong)"
wait_for 'the logged failure' grep -q 'FAIL LOGIN' /var/log/vsftpd.log
expect_match 'transfer log' 'OK UPLOAD.*300000 bytes' "$(cat /var/log/vsftpd.log)"

echo ftpd_banner=reloaded >>/etc/vsftpd.conf
kill -HUP "$served"
wait_for 'the new banner' reloaded
# The listener has no handler for SIGTERM.
kill -TERM "$served"
stopped 143
