# shellcheck shell=bash disable=SC2154 # The driver sets the variables of `serve`.
# The rsync daemon: chroot, authentication, delta transfers, compression and a changed configuration.

private_copy /etc
private_empty /srv
log=$PWD/rsyncd.log
logs+=("$log")
mkdir -p tree/sub
install -d -o nobody /srv/files
for number in {1..30}; do seq "$number" 500 >"tree/sub/$number"; done
head -c 500000 /dev/urandom >tree/large
ln -s large tree/link
install -m 600 /dev/stdin /etc/rsyncd.secrets <<<alice:secret
cat >/etc/rsyncd.conf <<EOF
address = 127.0.0.1
log file = $log
use chroot = yes
uid = nobody
gid = nogroup
path = /srv/files
transfer logging = yes
max verbosity = 4

[public]
comment = public archive

[upload]
read only = no
auth users = alice
secrets file = /etc/rsyncd.secrets
EOF
export RSYNC_PASSWORD=secret
client() { rsync --timeout=120 --recursive --links --times "$@"; }
refused() {
    local output
    if output=$(client "${@:2}" 2>&1); then fail "rsync ${*:2} succeeded"; fi
    expect_match 'error message' "$1" "$output"
}

serve rsync --daemon --no-detach
wait_for rsyncd listening 873
expect_match 'module list' 'public archive' "$(client 127.0.0.1::)"
client -vv --compress tree/ alice@127.0.0.1::upload >/dev/null
diff -r --no-dereference tree /srv/files
echo appended >>tree/large
rm tree/sub/1
expect_match 'delta transfer' '^Matched data: 49[0-9],' "$(client --delete --stats tree/ alice@127.0.0.1::upload)"
clients=()
for number in {1..4}; do
    client 127.0.0.1::public "copy.$number" &
    clients+=($!)
done
succeeded 'concurrent downloads' "${clients[@]}"
for number in {1..4}; do diff -r --no-dereference tree "copy.$number"; done
RSYNC_PASSWORD=wrong refused 'auth failed' alice@127.0.0.1::upload
refused 'No such file' 127.0.0.1::public/missing
refused 'Unknown module' 127.0.0.1::added

# The daemon reads its configuration again for each connection.
echo '[added]' >>/etc/rsyncd.conf
expect_match 'added module' ' large$' "$(client 127.0.0.1::added)"
expect_match 'transfer log' ' recv .* upload \(alice\) large ' "$(cat "$log")"
kill -TERM "$served"
stopped
