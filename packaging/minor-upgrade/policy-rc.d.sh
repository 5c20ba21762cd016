#!/bin/sh
# As /usr/sbin/policy-rc.d, this keeps Debian's server package from stopping its clusters for an upgrade, and leaves
# a note for the hook in apt.conf. It answers every other question as a host without a policy does.
set -u
forbidden=101

if [ "${1-}" = --quiet ]; then
	shift
fi

is_upgrade_of_server() {
	case ${DPKG_MAINTSCRIPT_NAME-}:${DPKG_MAINTSCRIPT_PACKAGE-} in
	prerm:postgresql-[0-9][0-9]) ;;
	*) return 1 ;;
	esac
	# A package that is being removed is marked so before its script runs.
	case $(dpkg-query --show --showformat '${db:Status-Want}' "$DPKG_MAINTSCRIPT_PACKAGE") in
	install | hold) ;;
	*) return 1 ;;
	esac
}

case ${2-} in
'('*) # invoke-rc.d asks this of a service that is disabled
	exit $forbidden
	;;
stop)
	if [ -d /run/systemd/system ] && is_upgrade_of_server && : >/run/pghuge-upgraded; then
		echo 'pghuge: PostgreSQL keeps running during its upgrade; pghuge-restart.service restarts it afterwards.' >&2
		exit $forbidden
	fi
	;;
esac
exit 0
