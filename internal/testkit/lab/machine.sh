#!/usr/bin/env bash
# machine.sh NAME SCRATCH
#
# Runs as process 1 of new namespaces. It makes a root whose changes go to
# memory, and becomes systemd there.
set -euo pipefail
name=$1 scratch=$2
[ $$ -eq 1 ] # anywhere else, what follows would change the real machine
umask 022

mount --make-rprivate /
mount -t tmpfs -o mode=755 tmpfs "$scratch"
cd "$scratch"
mkdir upper work root
mount -t overlay -o lowerdir=/,upperdir=upper,workdir=work overlay root

# Every path that is used before the pivot is a real directory, never a link out of the root.
cat >fstab <<FSTAB
proc $scratch/root/proc proc defaults
sysfs $scratch/root/sys sysfs ro
tmpfs $scratch/root/dev tmpfs mode=755
tmpfs $scratch/root/run tmpfs mode=755
FSTAB
mount --all --fstab fstab
cp -a /dev/{null,zero,full,random,urandom,tty} root/dev
[ ! -d /usr/lib/modules ] || mount --bind -o ro,X-mount.mkdir /usr/lib/modules root/usr/lib/modules
cd root
pivot_root . mnt
umount --lazy /mnt

# From here on the real files are out of reach. Of the kernel's settings, only the network's are this machine's own.
cat >/etc/fstab <<FSTAB
/proc/sys/net /proc/sys/net none bind
/proc/sys /proc/sys none rbind,ro
cgroup2 /sys/fs/cgroup cgroup2 defaults
devpts /dev/pts devpts X-mount.mkdir
FSTAB
# Hiding these leaves no unit that could start, and spares dpkg a large database.
for dir in /etc/systemd /usr/{,local/}lib/systemd/system{,-generators} /etc/{ssl/certs,sudoers.d} /var/lib/dpkg /var/log /home /root /usr/local/bin; do
	[ ! -d "$dir" ] || echo "tmpfs $dir tmpfs mode=755"
done >>/etc/fstab
mount --all
ln -s pts/ptmx /dev/ptmx
rm -rf /etc/{fstab,hosts,resolv.conf,vipsmith} /var/lib/vipsmith /usr/sbin/policy-rc.d
mkdir -p /var/lib/dpkg/{info,updates} /home/lab /etc/systemd/system
echo 1 >/var/lib/dpkg/info/format
: >/var/lib/dpkg/info/systemd.list
printf '%s\n' 'Package: systemd' 'Status: install ok installed' 'Version: 0' 'Architecture: all' 'Maintainer: none' 'Description: init' >/var/lib/dpkg/status

echo "$name" >/etc/hostname
echo "127.0.0.1 localhost $name" >/etc/hosts
echo 'lab:x:4000:4000::/home/lab:/bin/bash' >>/etc/passwd
echo 'lab:x:4000:' >>/etc/group
echo 'lab:*:::::::' >>/etc/shadow
echo 'lab ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/lab
chown 4000:4000 /home/lab

cd /etc/systemd/system
for target in basic network-online shutdown; do
	printf '%s\n' '[Unit]' 'DefaultDependencies=no' >"$target.target"
done
printf '%s\n' '[Unit]' 'DefaultDependencies=no' 'Requires=systemd-journald.service' 'After=systemd-journald.service' >sysinit.target
printf '%s\n' '[Unit]' 'Requires=sysinit.target' 'After=sysinit.target' >multi-user.target
cat >systemd-journald.socket <<UNIT
[Unit]
DefaultDependencies=no
[Socket]
ListenDatagram=/run/systemd/journal/socket
ListenStream=/run/systemd/journal/stdout
PassCredentials=yes
UNIT
cat >systemd-journald.service <<UNIT
[Unit]
DefaultDependencies=no
Requires=systemd-journald.socket
After=systemd-journald.socket
[Service]
Type=notify
FileDescriptorStoreMax=64
ExecStart=/lib/systemd/systemd-journald
StandardOutput=null
UNIT
printf '%s\n' '[Journal]' 'ReadKMsg=no' 'Audit=no' >../journald.conf

cd /
container=lab exec /lib/systemd/systemd --unit multi-user.target
