# shellcheck shell=bash
make_tree
monitored cp -a tree copy
find copy -printf '%p %T@\n' | sort
