# shellcheck shell=bash
mkdir bin
printf '#!/bin/sh -e\necho "$@"\n' >bin/inner
printf '#!%s option\n' "$PWD/bin/inner" >bin/outer
chmod +x bin/*
monitored bin/inner 'two words' ''
PATH=$PWD/bin:$PATH monitored outer argument
