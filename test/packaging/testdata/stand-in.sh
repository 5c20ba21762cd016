#!/bin/sh
# Plays pghuge on the Patroni member that it is named after, and logs what it would have restarted.
# Files beside it steer it: "leader" names the leader, NAME.refuses and NAME.stuck spoil a member.
# NAME.lags holds the number of looks, after its own restart or the leader's, for which a replica does not stream.
set -eu
member=${0##*/}
cd "${0%/*}"

role=replica outcome=applied changed=true pending=false error=null findings=
if [ "$(cat leader)" = "$member" ]; then
	role=leader
fi
replication='{"role": "primary", "system_identifier": "7", "streaming": null}' streaming=true
[ "$1" = status ] || printf '%s\n' "$@" >"$member.args"

if [ "$1" = status ]; then
	outcome=unchanged changed=false
	if [ -s "$member.behind" ]; then
		looks=$(cat "$member.behind")
		if [ "$looks" -gt 0 ]; then
			streaming=false
			echo $((looks - 1)) >"$member.behind"
		else
			echo "streams:$member" >>log
			rm "$member.behind"
		fi
	fi
elif [ -e "$member.refuses" ]; then
	outcome=refused changed=false error='{"id": "over-budget", "message": "refused"}'
	findings='{"id": "over-budget", "severity": "blocker", "cluster": "17/main", "message": "no room", "fix": "Add RAM."}'
elif [ -e "$member.done" ]; then
	outcome=unchanged changed=false
elif [ -e "$member.stuck" ] || { [ $role = leader ] && ! grep -Eqx -- '--patroni-leader=(switchover|restart)' "$member.args"; }; then
	pending=true
	findings='{"id": "restart-owed", "severity": "warning", "cluster": "17/main", "message": "a restart is owed", "fix": null}'
else
	if [ $role = leader ] && grep -qx -- --patroni-leader=switchover "$member.args"; then
		echo "switchover:$member" >>log
		echo another >leader
		role=replica
	fi
	echo "begin:$member" >>log
	sleep 0.3
	echo "end:$member" >>log
	touch "$member.done"
	for lags in *.lags; do
		if [ -e "$lags" ] && { [ "$lags" = "$member.lags" ] || [ "$(cat leader)" = "$member" ]; }; then
			cp "$lags" "${lags%.lags}.behind"
		fi
	done
fi
if [ $role = replica ]; then
	replication='{"role": "standby", "system_identifier": "7", "streaming": '$streaming'}'
fi

cat <<END
{"format": 1, "outcome": "$outcome", "changed": $changed, "restart_pending": $pending, "reboot_required": false,
 "error": $error, "pools": [], "steps": [], "findings": [$findings],
 "clusters": [{"name": "17/main", "restart_pending": $pending, "patroni": {"scope": "main", "member": "$member", "role": "$role"},
               "data_dir": "/main", "running": true, "replication": $replication},
              {"name": "17/plain", "restart_pending": false, "patroni": null,
               "data_dir": "/plain", "running": false, "replication": null}]}
END
[ "$error" = null ]
