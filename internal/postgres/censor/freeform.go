package censor

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/internal/machine"
)

// plainStrings are the built-in string settings that hold only paths, addresses, or names that the server looks up.
var plainStrings = strings.Fields(`
	config_file data_directory hba_file ident_file external_pid_file stats_temp_directory promote_trigger_file
	listen_addresses unix_socket_directories unix_socket_group cluster_name bonjour_name krb_server_keyfile
	shared_preload_libraries session_preload_libraries local_preload_libraries archive_library jit_provider
	oauth_validator_libraries dynamic_library_path extension_control_path
	ssl_ca_file ssl_cert_file ssl_key_file ssl_crl_file ssl_crl_dir ssl_dh_params_file
	ssl_ciphers ssl_tls13_ciphers ssl_ecdh_curve ssl_groups
	log_destination log_directory log_filename log_timezone syslog_ident event_source
	timezone timezone_abbreviations datestyle client_encoding lc_messages lc_monetary lc_numeric lc_time
	default_text_search_config default_table_access_method default_tablespace temp_tablespaces search_path
	primary_slot_name synchronous_standby_names synchronized_standby_slots debug_io_direct wal_consistency_checking
	recovery_target recovery_target_lsn recovery_target_name recovery_target_time recovery_target_timeline
	recovery_target_xid`)

// SettingTypes is what a server's program says of its built-in settings.
type SettingTypes struct {
	// typed has the booleans, numbers and enums.
	typed map[string]bool
	// descriptions is the whole answer, in lower case.
	descriptions string
}

var typedSetting = regexp.MustCompile(`(?m)^(\w+)\t[^\t]*\t[^\t]*\t(?:boolean|integer|real|enum)\t`)

// ReadTypes asks the program. Without an answer no setting has a type, so that more is hidden and never less.
func ReadTypes(ctx context.Context, h machine.Host, i cluster.Instance) SettingTypes {
	result, _ := h.Run.Run(ctx, i.Command("postgres", "--describe-config"))
	types := SettingTypes{typed: map[string]bool{}, descriptions: strings.ToLower(result.Stdout)}
	for _, match := range typedSetting.FindAllStringSubmatch(types.descriptions, -1) {
		types.typed[match[1]] = true
	}
	return types
}

// Describes reports whether the program knows a setting.
func (t SettingTypes) Describes(name string) bool {
	return strings.Contains("\n"+t.descriptions, "\n"+name+"\t")
}

// saysNothing matches an empty value, a boolean, and a command that only sets an exit status.
var saysNothing = regexp.MustCompile(`^(|on|off|:|((/usr)?/bin/)?(true|false)|exit \d{1,3})$`)

// IsFreeForm reports whether a value could hold a secret, and so belongs neither on a command line nor in a message.
// The program does not know the types of an extension's settings, so those count as strings.
func (t SettingTypes) IsFreeForm(name, value string) bool {
	return !t.typed[name] && !slices.Contains(plainStrings, name) && !saysNothing.MatchString(value)
}
