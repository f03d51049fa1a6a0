# shellcheck shell=bash disable=SC2154 # The driver sets the variables of `serve`.
# Static programs from Debian: BusyBox with its shell and httpd, and ldconfig.
mkdir -p site/cgi-bin
seq 20000 >site/numbers
# shellcheck disable=SC2016 # Those shells expand it.
{
    printf '#!/bin/busybox sh\nprintf "Content-Type: text/plain\\r\\n\\r\\n"\necho $QUERY_STRING | tr a-z A-Z\n' >site/cgi-bin/shout
    script='name=$(mktemp); seq 1000 | sort -rn | awk "NR <= 2" >$name; /bin/cat $name & wait; rm $name'
}
chmod +x site/cgi-bin/shout
expect 'the shell' $'1000\n999' "$(monitored busybox sh -c "$script")"

serve busybox httpd -f -p 127.0.0.1:8080 -h site
wait_for httpd listening 8080
curl -sS http://127.0.0.1:8080/numbers | cmp - site/numbers
expect 'concurrent scripts' "$(seq -f A%g 20)" \
    "$(curl --no-progress-meter --parallel --parallel-max 5 'http://127.0.0.1:8080/cgi-bin/shout?a[1-20]' | sort -V)"
kill -TERM "$served"
stopped 143

private_empty /var/cache/ldconfig
monitored ldconfig -X -C "$PWD/monitored"
ldconfig -X -C "$PWD/bare"
expect 'the cache of libraries' "$(ldconfig -p -C bare | tail -n +2)" "$(monitored ldconfig -p -C monitored | tail -n +2)"
