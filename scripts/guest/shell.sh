#!/bin/bash
# Gives the test a root shell on the guest's virtio serial port, and prints a line to say that it is there.
modprobe virtio_console
until port=$(compgen -G '/dev/vport*p1'); do sleep 0.1; done
exec <>"$port" >&0 2>&0
echo 'The guest is up.'
exec bash
