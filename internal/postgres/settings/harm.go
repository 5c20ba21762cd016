package settings

import (
	"slices"
	"strings"

	"github.com/pghuge/pghuge/internal/cluster"
)

// rule says when a change of some settings does harm. A change that no rule covers goes ahead unasked.
type rule struct {
	names string
	when  test
	harm  string
}

// limits are raised on the standbys first.
var limits = strings.Join(cluster.StandbyLimits, " ")

const standbysPlace = "<standbys>"

var rules = slices.Concat(clientRules, dataRules, replicationRules)

var clientRules = []rule{
	{"port", changes, "clients would not find the server on its port"},
	{"listen_addresses", dropsAddress, "clients of an address that it drops would be refused"},
	{"unix_socket_directories", dropsItem, "clients of a socket that it drops would not find the server"},
	{"unix_socket_permissions", dropsWriters, "some users could no longer open its socket"},
	{"unix_socket_group", socketIsPrivate, "the old group could no longer open its socket"},
	{"hba_file ident_file", changes, "another file would decide who may log in"},
	{"ssl", turnsOff, "clients that use TLS would be refused"},
	{"ssl_min_protocol_version", all(isOn("ssl"), rises), "clients of an older TLS version would be refused"},
	{"ssl_max_protocol_version", all(isOn("ssl"), capsVersion), "clients of a newer TLS version would be refused"},
	{"ssl_ciphers ssl_tls13_ciphers ssl_groups ssl_ecdh_curve", isOn("ssl"), "some clients might share no cipher with it"},
	{"ssl_cert_file", isOn("ssl"), "clients might not trust the other certificate"},
	{"ssl_ca_file ssl_crl_file ssl_crl_dir", isOn("ssl"), "some clients' certificates might be refused"},
	{"krb_server_keyfile db_user_namespace", changes, "some clients might no longer be able to log in"},
	{"krb_caseins_users", turnsOff, "some Kerberos clients might no longer be able to log in"},
	{"oauth_validator_libraries", dropsItem, "OAuth clients might no longer be able to log in"},
	{"pre_auth_delay post_auth_delay", rises, "each login would be held up"},
	{"max_connections superuser_reserved_connections reserved_connections", leavesTooFewSlots,
		"there would be too few connection slots for its clients"},
	{"default_transaction_read_only", turnsOn, "clients could no longer write"},
	{"default_transaction_isolation", becomes("serializable"), "transactions that work now could fail, and on a standby all would"},
	{"synchronous_standby_names synchronous_commit", blocksCommits,
		"commits would wait for a synchronous standby that is not connected"},
	{"session_preload_libraries local_preload_libraries", addsItem, "each login fails if a library cannot be loaded"},
	{"shared_preload_libraries session_preload_libraries local_preload_libraries", dropsItem,
		"what needs a library that it drops would stop working"},
	{"dynamic_library_path extension_control_path", dropsDirectory, "extensions might no longer be found"},
	{"search_path", dropsItem, "clients would not find what is in a schema that it drops"},
	{"max_prepared_transactions", either(becomes("0"), fallsBelow(func(u use) int { return u.prepared })),
		"clients could no longer prepare their transactions"},
	{"statement_timeout transaction_timeout lock_timeout idle_session_timeout idle_in_transaction_session_timeout " +
		"authentication_timeout", timesOutAtOnce, "ordinary sessions would time out"},
	{"temp_file_limit", becomes("0"), "statements that need a temporary file would fail"},
	{"default_table_access_method restrict_nonsystem_relation_kind", changes, "statements that work now could fail"},
	{"row_security standard_conforming_strings", turnsOff, "statements that work now could fail, or mean something else"},
	{"exit_on_error", turnsOn, "any error would end its session"},
	{"hot_standby", all(onStandby, turnsOff), "the standby would take no connections"},
	{"restart_after_crash", turnsOff, "the server would stay down after a backend's crash"},
}

var dataRules = []rule{
	{"data_directory", changes, "the server would come back with other data"},
	{"fsync full_page_writes", turnsOff, "a power cut could corrupt the data"},
	{"data_sync_retry", turnsOn, "a failed write could lose data unnoticed"},
	{"zero_damaged_pages ignore_checksum_failure ignore_invalid_pages ignore_system_indexes", turnsOn,
		"damaged data would be passed over or destroyed"},
	{"session_replication_role", becomes("replica"), "triggers and foreign keys would no longer fire"},
	{"synchronous_commit", fallsIn("off", "local", "remote_write", "on", "remote_apply"), "commits would be less durable"},
	{"synchronous_standby_names", waitsForFewer, "commits would reach fewer standbys before they count"},
	{"wal_level", fallsIn("minimal", "replica", "logical"), "the WAL would no longer serve all its standbys, subscribers and backups"},
	{"archive_mode", fallsIn("off", "on", "always"), "the WAL archive would get a gap"},
	{"archive_mode", archivesNowhere, "WAL would pile up, since no command or library archives it"},
	{"archive_command archive_library", archives, "WAL might no longer reach the archive"},
	{"archive_timeout", all(archives, loosens), "WAL would reach the archive later"},
	{"archive_cleanup_command", all(onStandby, staysSet), "another command would delete from the WAL archive"},
	{"summarize_wal", turnsOff, "incremental backups would fail"},
	{"wal_summary_keep_time", all(isOn("summarize_wal"), tightens(0)), "incremental backups could fail"},
	{"wal_log_hints", turnsOff, "pg_rewind might no longer work on it"},
	{"track_commit_timestamp", turnsOff, "the commit timestamps would be erased"},
	{"autovacuum track_counts", turnsOff, "tables would no longer be vacuumed"},
}

var replicationRules = []rule{
	{limits, all(rises, hasStandbysElsewhere), "a standby that has less would stop replaying (" + standbysPlace + ")"},
	{"wal_keep_size wal_keep_segments", falls, "WAL that a standby still needs could be removed"},
	{"max_slot_wal_keep_size", tightens(-1), "a replication slot could be invalidated"},
	{"idle_replication_slot_timeout", tightens(0), "a replication slot could be invalidated"},
	{"max_wal_senders", either(becomes("0"), fallsBelow(func(u use) int { return len(u.senders) + u.away })),
		"there would be too few WAL senders for its standbys, subscribers and base backups"},
	{"max_replication_slots", fallsBelow(func(u use) int { return max(u.slots, u.subscriptions) }),
		"there would be too few for its slots and subscriptions"},
	{"max_logical_replication_workers max_active_replication_origins", fallsBelow(func(u use) int { return u.subscriptions }),
		"some of its subscriptions would stop"},
	{"max_worker_processes", leavesTooFewWorkers, "some of its subscriptions or background workers would not start"},
	{"output_plugin_libraries", all(hasLogicalSlots, dropsItem), "its subscribers could stop"},
	{"synchronized_standby_slots", hasLogicalSlots, "its subscribers could stop, or get ahead of a standby"},
	{"wal_sender_timeout wal_receiver_timeout", timesOutAtOnce, "replication would keep timing out"},
	{"primary_conninfo primary_slot_name", onStandby, "the standby might no longer follow its primary"},
	{"restore_command", all(onStandby, wasSet), "the standby might no longer get WAL from the archive"},
	{"recovery_target recovery_target_lsn recovery_target_name recovery_target_time recovery_target_xid " +
		"recovery_target_timeline promote_trigger_file", all(onStandby, staysSet), "the standby could stop replaying, or be promoted"},
	{"recovery_min_apply_delay", all(onStandby, rises), "the standby would fall behind"},
	{"cluster_name", all(onStandby, namesStandby), "its primary would no longer know it as a synchronous standby"},
	{"sync_replication_slots hot_standby_feedback", all(onStandby, hasLogicalSlots, turnsOff), "its logical slots could be invalidated"},
}

// harm is what a change could do to clients, data or standbys, or "".
func harm(d difference) string {
	for _, r := range rules {
		if slices.Contains(strings.Fields(r.names), d.name) && r.when(d) {
			return strings.Replace(r.harm, standbysPlace, strings.Join(d.server.use.elsewhere, ", "), 1)
		}
	}
	return ""
}
