#!/bin/sh
# Linked into /etc/needrestart/restart.d under the name of a PostgreSQL unit, this takes the place of its plain restart.
# It does not wait: pghuge may have a backup to wait for, and apt is waiting for us.
exec systemctl start --no-block pghuge-restart.service
