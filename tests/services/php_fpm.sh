# shellcheck shell=bash disable=SC2154 # The driver sets the variables of `serve`.
# PHP-FPM with OPcache behind a bare nginx: sessions, uploads, errors and a reload.

private_copy /etc/php
private_empty /var/log /var/lib/php/sessions /var/lib/nginx
mkdir /run/php /run/site
log=/var/log/php8.2-fpm.log
logs+=("$log" "$PWD/nginx.log")
sed -i 's/^;log_level = .*/log_level = debug/' /etc/php/8.2/fpm/php-fpm.conf
cat >>/etc/php/8.2/fpm/pool.d/www.conf <<'EOF'
access.log = /var/log/php-access.log
catch_workers_output = yes
pm.status_path = /status
env[CONFIG] = first
EOF
cat >/run/site/index.php <<'EOF'
<?php
switch ($_SERVER['DOCUMENT_URI']) {
case '/square':
    echo json_decode($_GET['n']) ** 2, "\n";
    break;
case '/session':
    session_start();
    echo $_SESSION['visits'] = ($_SESSION['visits'] ?? 0) + 1;
    break;
case '/upload':
    echo hash_file('sha256', $_FILES['file']['tmp_name']);
    break;
case '/random':
    echo bin2hex(random_bytes(8)), ' ', mt_rand(), ' ', uniqid('', true), "\n";
    break;
case '/cached':
    echo json_encode(opcache_is_script_cached(__FILE__));
    break;
case '/config':
    echo getenv('CONFIG');
    break;
default:
    throw new RuntimeException('no such route');
}
EOF
# OPcache skips files that changed in the last two seconds.
touch -d '1 hour ago' /run/site/index.php
cat >nginx.conf <<'EOF'
daemon off;
master_process off;
pid nginx.pid;
events {}
http {
    access_log off;
    server {
        listen 127.0.0.1:80;
        include /etc/nginx/fastcgi_params;
        fastcgi_param SCRIPT_FILENAME /run/site/index.php;
        location / { fastcgi_pass unix:/run/php/php8.2-fpm.sock; }
    }
}
EOF
nginx -p "$PWD" -e nginx.log -c nginx.conf &
wait_for nginx listening 80
get() { curl --no-progress-meter --max-time 120 "http://127.0.0.1$1" "${@:2}"; }
reloaded() { [ "$(get /config)" = second ]; }

serve php-fpm8.2 --nodaemonize --fpm-config /etc/php/8.2/fpm/php-fpm.conf
wait_for php-fpm grep -q 'ready to handle connections' "$log"
expect 'first request' first "$(get /config)"
expect OPcache true "$(get /cached)"
expect 'concurrent requests' "$(seq 60 | awk '{ print $1 * $1 }')" \
    "$(get '/square?n=[1-60]' --parallel --parallel-max 8 | sort -n)"
for visit in 1 2 3; do expect 'session counter' "$visit" "$(get /session -b cookies -c cookies)"; done
head -c 300000 /dev/urandom >upload
expect upload "$(sha256sum <upload | cut -c-64)" "$(get /upload -F file=@upload)"
expect 'distinct random values' 5 "$(get '/random?[1-5]' | sort -u | grep -cE '^[0-9a-f]{16} [0-9]+ [0-9a-f.]+$')"
expect 'uncaught exception' 500 "$(get /missing -o /dev/null -w '%{http_code}')"
wait_for 'the logged exception' grep -q 'Uncaught RuntimeException: no such route' nginx.log
expect_match 'status page' '^pool: +www' "$(get /status)"

sed -i 's/^env\[CONFIG\] = first/env[CONFIG] = second/' /etc/php/8.2/fpm/pool.d/www.conf
kill -USR2 "$served"
wait_for 'the new configuration' reloaded
kill -TERM "$served"
stopped
expect_match 'access log' '"GET /session" 200' "$(cat /var/log/php-access.log)"
grep -q 'exiting, bye-bye' "$log"
