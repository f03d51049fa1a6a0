# shellcheck shell=bash
export GIT_{AUTHOR,COMMITTER}_{NAME=Test,EMAIL=test@example.invalid,DATE=2020-02-02T00:00:00Z}
make_tree
cd tree || exit
monitored git init --quiet --initial-branch=main
monitored git add .
monitored git commit --quiet --message=First
echo more >>docs/large
monitored git commit --quiet --all --message=Second
monitored git gc --quiet
monitored git log --stat
git fsck --strict
git count-objects -v | grep -v size
# The index holds inode numbers and times.
rm -r .git
