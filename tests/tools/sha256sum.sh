# shellcheck shell=bash
make_tree
monitored sha256sum tree/src/* tree/docs/large tree/sparse >sums
monitored sha256sum --check sums
