# shellcheck shell=bash
# While programs start, another process renames new versions of them and of their libraries into place, as dpkg does.
mkdir files
cd files || exit
for version in 1 2; do
    cc -shared -fPIC -o "library$version" -xc - <<<"int version(void) { return $version; }"
    cp "library$version" libversion.so
    cc -w -o "program$version" -xc - -L. -lversion -Wl,-rpath,"$PWD" <<SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
int version(void);
int main(void) { printf("$version%d%d\n", version(), ((int (*)(void))dlsym(dlopen(getenv("PLUGIN"), RTLD_NOW), "version"))()); }
SOURCE
done
cp program1 program
cp library1 plugin.so
# Only a follower on the leader's host can be given the very file that dlopen has found.
export PLUGIN=$PWD/plugin.so
# shellcheck disable=SC2154 # The driver sets it.
[[ ${prefix[*]} != *tcp* ]] || PLUGIN=$PWD/library1
for ((round = 0; ; round++)); do
    [[ ! -e finished ]] || break
    for pair in program:program library:libversion.so library:plugin.so; do
        cp "${pair%:*}$((round % 2 + 1))" new
        mv new "${pair#*:}"
    done
    # The pace of the upgrades: a start must be able to fall between two.
    sleep 0.3
done &
# shellcheck disable=SC2016 # The inner shell expands it.
monitored dash -c 'for i in $(seq 100); do ./program; done' | grep -cE '^[12]{3}$'
touch finished
wait
cd ..
rm -r files
