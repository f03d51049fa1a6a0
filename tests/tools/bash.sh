# shellcheck shell=bash
monitored bash "${BASH_SOURCE[0]%/*}/jobs.script"
monitored bash <<'BASH'
diff <(seq 3) <(seq 2 4)
false | true
echo "${PIPESTATUS[@]}"
coproc cat
echo through a coprocess >&"${COPROC[1]}"
read -r line <&"${COPROC[0]}"
echo "$line"
BASH
