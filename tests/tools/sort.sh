# shellcheck shell=bash
# The small buffer forces temporary files.
mkdir spill
seq 100000 | rev >input
monitored sort --buffer-size=100K --temporary-directory=spill --output=sorted input
sort --check sorted
