# shellcheck shell=bash
# The names differ from run to run, so only their use is compared.
for _ in {1..10}; do
    rm "$(monitored mktemp -p .)"
done
rmdir "$(monitored mktemp -d -p .)"
