# shellcheck shell=bash
monitored timeout 50 echo in time
monitored timeout 0.3 sleep 50 || echo "status $?"
