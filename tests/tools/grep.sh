# shellcheck shell=bash
make_tree
monitored grep -rnE 'needle|^1234.$' tree | sort
