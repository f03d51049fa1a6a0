# shellcheck shell=bash
make_tree
monitored bash <<'BASH'
set -euo pipefail
cat tree/src/* | sort -n | uniq -c | tail -3 | tr -s ' ' | cut -d ' ' -f 2- | tee counts | sha256sum
find tree -type f -print0 | sort -z | xargs -0 wc -l | tail -1
cp -a tree copy
tar -c --sort=name copy/src | gzip | zcat | tar -t | wc -l
seq 100000 | head -1 || echo "status $?"
id -un
date -d @0
BASH
