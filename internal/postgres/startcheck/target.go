package startcheck

import (
	"context"
	"fmt"
	"strings"
)

// recoveryTargets has, for each kind of target, the SQL for whether a standby has replayed past its value.
var recoveryTargets = map[string]string{
	"recovery_target":      "true",
	"recovery_target_lsn":  "value::pg_lsn <= pg_last_wal_replay_lsn()",
	"recovery_target_time": "value::timestamptz <= pg_last_xact_replay_timestamp()",
	// These two stop it only on the very record that they name.
	"recovery_target_name": "null",
	"recovery_target_xid":  "null",
}

// checkRecoveryTarget finds a target that a running standby has not loaded, and that would end its recovery.
// Only the server knows what it has loaded, so this is the one check that logs in, and only if a target is set.
func (s *nextStart) checkRecoveryTarget(ctx context.Context) {
	for name, passed := range recoveryTargets {
		value := s.Config.Value(name, "")
		if value == "" || !s.recovers() || !s.up() {
			continue
		}
		literal := strings.NewReplacer(`\`, `\\`, `'`, `''`).Replace(value)
		rows, _ := s.host.Login(ctx, s.Instance, s.Server).Query(ctx, fmt.Sprintf(
			"select value = current_setting('%s'), %s from (select E'%s'::text) as pending (value)", name, passed, literal))
		var isLoaded, isPassed string // without an answer neither is true or false
		for _, row := range rows {
			isLoaded = row[0]
			isPassed = row[1]
		}
		target := s.setting(name, "'"+value+"'")
		action := s.Config.Enum("recovery_target_action", "pause")
		switch {
		case isLoaded == "t":
		case isPassed == "t":
			s.fail("it is a standby that has replayed past %s", target)
		case isLoaded == "f" && action != "pause":
			s.fail("it would stop being a standby at %s, with %s", target, s.setting("recovery_target_action", action))
		case isPassed != "f":
			s.cannotCheck("whether it has replayed past its " + name)
		}
	}
}
