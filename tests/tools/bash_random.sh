# shellcheck shell=bash disable=SC2016 # The monitored shell expands these.
# The variants agree on $RANDOM, in subshells too; runs differ; and a seed of the script's own still decides.
draw='echo $RANDOM $RANDOM $RANDOM "$(echo $RANDOM)"'
first=$(monitored bash -c "$draw")
second=$(monitored bash -c "$draw")
[ "$first" != "$second" ]
monitored bash -c 'RANDOM=7; echo $RANDOM $RANDOM'
