# shellcheck shell=bash
monitored dash "${BASH_SOURCE[0]%/*}/jobs.script"
