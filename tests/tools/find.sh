# shellcheck shell=bash
make_tree
monitored find tree -printf '%p %y %m %n %l\n' | sort
monitored find tree -name notes -exec wc -c {} +
