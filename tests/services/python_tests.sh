# shellcheck shell=bash
# Quick modules of CPython's own test suite.

modules=(test_set test_json test_tempfile test_import test_weakset test_heapq)
monitored /usr/bin/python3 -m test --verbose3 "${modules[@]}" | tee results
expect_match summary "^All ${#modules[@]} tests OK" "$(cat results)"
