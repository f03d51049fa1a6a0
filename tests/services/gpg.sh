# shellcheck shell=bash
# GnuPG with its agent. One monitored shell runs all steps, because the agent outlives the gpg that starts it.

export GNUPGHOME=$PWD/gnupg
mkdir -m 700 "$GNUPGHOME"
# By default the agent calibrates passphrase hashing to take a fixed time.
echo 's2k-count 65536' >"$GNUPGHOME/gpg-agent.conf"
printf '%s\n' batch 'pinentry-mode loopback' disable-dirmngr >"$GNUPGHOME/gpg.conf"
seq 20000 >message
logs+=("$PWD/gpg.log")

monitored bash -ec '
trap "gpgconf --kill gpg-agent" EXIT
gpg --passphrase secret --quick-generate-key test@example.test future-default default never
gpg-connect-agent "getinfo pid" /bye >agent
gpg --with-colons --list-keys >keys
gpg --passphrase secret --detach-sign --output signature message
gpg --status-fd 1 --verify signature message >good
gpg --status-fd 1 --verify signature keys >bad || echo "status $?" >>bad
gpg --encrypt --recipient test@example.test --output encrypted message
gpg --passphrase secret --decrypt --output decrypted encrypted
gpg --passphrase shared --symmetric --armor --output symmetric message
gpg --passphrase wrong --decrypt symmetric >/dev/null || echo "status $?" >refused
gpg --passphrase shared --decrypt --output symmetric.out symmetric
' 2>gpg.log

expect_match 'signing key' '^pub:.*:ed25519:' "$(cat keys)"
expect_match 'encryption key' '^sub:.*:cv25519:' "$(cat keys)"
expect_match 'good signature' 'GOODSIG .* test@example.test' "$(cat good)"
expect_match 'signature of another file' BADSIG "$(cat bad)"
expect 'status for a bad signature' 'status 1' "$(tail -n 1 bad)"
expect 'wrong passphrase' 'status 2' "$(cat refused)"
cmp message decrypted
cmp message symmetric.out
agent=$(sed -n 's/^D //p' agent)
expect_match 'process id of the agent' '^[0-9]+$' "$agent"
wait_for 'the agent to end' ended "$agent"

# A bare gpg must accept the results too.
gpg --no-autostart --verify signature message 2>>gpg.log
gpg --no-autostart --passphrase shared --decrypt symmetric 2>>gpg.log | cmp - message
