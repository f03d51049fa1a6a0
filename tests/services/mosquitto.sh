# shellcheck shell=bash disable=SC2154 # The driver sets the variables of `serve`.
# Mosquitto: MQTT with passwords, all QoS levels, TLS, a reload and persistence across a restart.

private_copy /etc/mosquitto
private_empty /var/lib/mosquitto /var/log/mosquitto
install -d -o mosquitto /run/mosquitto
log=/var/log/mosquitto/mosquitto.log
logs+=("$log")
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN=localhost \
    -keyout /etc/mosquitto/key.pem -out /etc/mosquitto/cert.pem 2>/dev/null
mosquitto_passwd -c -b /etc/mosquitto/passwords alice secret
chown mosquitto /etc/mosquitto/{key.pem,passwords}
cat >/etc/mosquitto/conf.d/test.conf <<'EOF'
log_type all
password_file /etc/mosquitto/passwords
listener 1883 127.0.0.1
listener 8883 127.0.0.1
certfile /etc/mosquitto/cert.pem
keyfile /etc/mosquitto/key.pem
EOF
publish() { timeout 120 mosquitto_pub -u alice -P secret "$@"; }
subscribe() { mosquitto_sub -W 120 -u alice -P secret "$@"; }

serve mosquitto -c /etc/mosquitto/mosquitto.conf
wait_for mosquitto listening 8883
subscribe -i reader -q 2 -t 'load/#' -C 90 >received &
clients=($!)
wait_for 'the subscription' grep -q 'Sending SUBACK to reader' "$log"
for qos in 0 1 2; do
    publish -q "$qos" -t "load/$qos" -m "qos $qos" --repeat 30 &
    clients+=($!)
done
succeeded 'concurrent clients' "${clients[@]}"
for qos in 0 1 2; do expect "messages with QoS $qos" 30 "$(grep -cx "qos $qos" received)"; done
head -c 100000 /dev/urandom >payload
publish -V 5 -h localhost -p 8883 --cafile /etc/mosquitto/cert.pem -q 1 --retain -t kept -f payload
subscribe -t kept -C 1 -N | cmp - payload

status=0
publish -u bob -P other -t greeting -m hello 2>/dev/null || status=$?
expect 'CONNACK code for an unknown user' 5 "$status"
socat -t 120 - TCP:127.0.0.1:1883 <<<'not MQTT' >/dev/null 2>&1 || true
wait_for 'the protocol error' grep -qE 'disconnected due to (protocol error|malformed packet)' "$log"

mosquitto_passwd -b /etc/mosquitto/passwords bob other 2>/dev/null
kill -HUP "$served"
wait_for 'the new user' publish -u bob -P other -q 1 -t greeting -m hello
kill -TERM "$served"
stopped

serve mosquitto -c /etc/mosquitto/mosquitto.conf
wait_for 'the restart' listening 8883
subscribe -t kept -C 1 -N | cmp - payload
kill -TERM "$served"
stopped
