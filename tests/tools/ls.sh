# shellcheck shell=bash
make_tree
monitored ls -lR tree
