# shellcheck shell=bash
# su, sudo and mount, each run by a user who needs its privileges.
private_copy /etc
private_empty /var/log /var/lib/sudo
useradd --create-home --home-dir /run/alice alice
useradd bob
echo bob:secret | chpasswd
echo 'alice ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/alice
mkdir /run/disk
echo 'tmpfs /run/disk tmpfs user,noauto 0 0' >>/etc/fstab
as_alice() { monitored setpriv --reuid alice --regid alice --init-groups "$@"; }

expect su bob "$(as_alice su bob -c whoami <<<secret 2>/dev/null)"
expect sudo root "$(as_alice sudo whoami)"
expect 'sudo to su' bob "$(as_alice sudo su bob -c whoami)"
as_alice mount /run/disk
mountpoint -q /run/disk
as_alice umount /run/disk
! mountpoint -q /run/disk || fail 'the file system is still mounted'
! as_alice mount -t tmpfs tmpfs /run/alice 2>/dev/null || fail 'a user has mounted what fstab does not allow'
