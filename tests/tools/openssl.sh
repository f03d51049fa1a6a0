# shellcheck shell=bash
monitored openssl genpkey -quiet -algorithm RSA -pkeyopt rsa_keygen_bits:2048 -out rsa.pem
monitored openssl genpkey -algorithm ED25519 -out first.pem
monitored openssl genpkey -algorithm ED25519 -out second.pem
openssl pkey -in rsa.pem -check -noout
# Variants must agree on a key without its being predictable.
if cmp -s first.pem second.pem; then
    exit 1
fi
rm ./*.pem
