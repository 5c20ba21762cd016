#!/bin/sh
# The pool and the journal stay: a cluster on huge_pages = on cannot start without
# the one, and nothing can be rolled back without the other.

if [ "$1" -eq 0 ] && [ -d /var/lib/pghuge ]; then
	cat >&2 <<-'END'
		pghuge: warning: the resize protection is gone. Unless they were rolled back, the huge
		page pool and huge_pages = on stay, and nothing refits the pool: PostgreSQL may not start
		with more shared memory, and the host may not boot with less RAM.
		To undo them, install pghuge again and run `pghuge rollback --all`.
	END
fi
if [ -d /run/systemd/system ]; then
	systemctl daemon-reload || true
fi
