# shellcheck shell=bash
# A second application would show.
seq 5000 >numbers
monitored sed -i.old 's/^1/11/' numbers
