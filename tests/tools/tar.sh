# shellcheck shell=bash
make_tree
mkdir unpacked
monitored tar --sort=name --sparse -czf tree.tgz tree
monitored tar -xf tree.tgz -C unpacked
