#!/bin/sh
# Plays pghuge on the Patroni member that it is named after, and logs what it would have restarted.
# Files beside it steer it: "leader" names the leader, NAME.refuses and NAME.stuck spoil a member.
set -eu
member=${0##*/}
cd "${0%/*}"
printf '%s\n' "$@" >"$member.args"

role=replica outcome=applied changed=true pending=false error=null findings=
if [ "$(cat leader)" = "$member" ]; then
	role=leader
fi

if [ -e "$member.refuses" ]; then
	outcome=refused changed=false error='{"id": "over-budget", "message": "refused"}'
	findings='{"id": "over-budget", "severity": "blocker", "cluster": "17/main", "message": "no room", "fix": "Add RAM."}'
elif [ -e "$member.done" ]; then
	outcome=unchanged changed=false
elif [ -e "$member.stuck" ] || { [ $role = leader ] && ! grep -qx -- --patroni-leader=switchover "$member.args"; }; then
	pending=true
	findings='{"id": "restart-owed", "severity": "warning", "cluster": "17/main", "message": "a restart is owed", "fix": null}'
else
	if [ $role = leader ]; then
		echo "switchover:$member" >>log
		echo another >leader
		role=replica
	fi
	echo "begin:$member" >>log
	sleep 0.3
	echo "end:$member" >>log
	touch "$member.done"
fi

cat <<END
{"format": 1, "outcome": "$outcome", "changed": $changed, "restart_pending": $pending, "reboot_required": false,
 "error": $error, "pools": [], "steps": [], "findings": [$findings],
 "clusters": [{"name": "17/main", "restart_pending": $pending, "patroni": {"scope": "main", "member": "$member", "role": "$role"}},
              {"name": "17/plain", "restart_pending": false, "patroni": null}]}
END
[ "$error" = null ]
