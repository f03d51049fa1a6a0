# shellcheck shell=bash
make_tree
monitored rg --threads 1 --sort path --count 77 tree/src
monitored rg --threads 4 --line-number needle tree | sort
