# shellcheck shell=bash
make_tree
monitored md5deep -j0 -r -l tree/src tree/docs | sort
