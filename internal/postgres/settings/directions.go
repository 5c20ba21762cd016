package settings

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/pghuge/pghuge/internal/pgconf"
)

// test is asked of a setting that changes.
type test func(difference) bool

func all(tests ...test) test {
	return func(d difference) bool { return !slices.ContainsFunc(tests, func(t test) bool { return !t(d) }) }
}

func either(a, b test) test { return func(d difference) bool { return a(d) || b(d) } }

func changes(difference) bool { return true }

func becomes(value string) test { return func(d difference) bool { return d.spell(d.next) == value } }

var (
	turnsOn  = becomes("on")
	turnsOff = becomes("off")
)

func wasSet(d difference) bool   { return d.value != "" }
func staysSet(d difference) bool { return d.next != "" }

// rises goes by the order in which the server lists an enum's words.
func rises(d difference) bool {
	if d.kind == "enum" {
		return slices.Index(d.words, d.spell(d.next)) > slices.Index(d.words, d.spell(d.value))
	}
	return d.then() > d.now()
}

func falls(d difference) bool { return d.then() < d.now() }

// fallsIn is for an enum whose words are given from the weakest to the strongest.
func fallsIn(order ...string) test {
	return func(d difference) bool {
		next := slices.Index(order, d.spell(d.next))
		return next >= 0 && next < slices.Index(order, d.spell(d.value))
	}
}

func fallsBelow(needed func(use) int) test {
	return func(d difference) bool { return falls(d) && d.then() < float64(needed(d.server.use)) }
}

// tightens is for a limit that one value turns off.
func tightens(unlimited float64) test {
	return func(d difference) bool { return d.then() != unlimited && (d.now() == unlimited || falls(d)) }
}

// loosens is for an interval that 0 turns off.
func loosens(d difference) bool { return d.now() != 0 && (d.then() == 0 || rises(d)) }

func timesOutAtOnce(d difference) bool { return tightens(0)(d) && d.then() <= d.number("1s") }

func dropsItem(d difference) bool { return lacksAny(items(d.name, d.next), items(d.name, d.value)) }
func addsItem(d difference) bool  { return lacksAny(items(d.name, d.value), items(d.name, d.next)) }

func dropsDirectory(d difference) bool {
	return lacksAny(strings.Split(d.next, ":"), strings.Split(d.value, ":"))
}

func dropsAddress(d difference) bool {
	next := addresses(d.next)
	return slices.ContainsFunc(addresses(d.value), func(address string) bool {
		ip, err := netip.ParseAddr(address)
		anyIPv4 := slices.Contains(next, "0.0.0.0")
		anyIPv6 := slices.Contains(next, "::")
		switch {
		case slices.Contains(next, address):
			return false
		case err != nil: // a host name may stand for either kind
			return !anyIPv4 || !anyIPv6
		case ip.Is4():
			return !anyIPv4
		}
		return !anyIPv6
	})
}

func addresses(list string) []string {
	expanded := strings.NewReplacer(",*,", ",0.0.0.0,::,", ",localhost,", ",127.0.0.1,::1,").
		Replace("," + strings.Join(items("listen_addresses", list), ",,") + ",")
	return strings.FieldsFunc(expanded, func(r rune) bool { return r == ',' })
}

// Connecting to a socket takes only the permission to write.
func dropsWriters(d difference) bool { return int(d.now())&^int(d.then())&0o222 != 0 }

func socketIsPrivate(d difference) bool {
	return int(d.server.about("unix_socket_permissions").then())&0o002 == 0
}

// capsVersion is for a version of which "" is any.
func capsVersion(d difference) bool { return staysSet(d) && (!wasSet(d) || !rises(d)) }

// isOn asks of another setting in the running server.
func isOn(name string) test {
	return func(d difference) bool { return d.server.about(name).value != "off" }
}

func onStandby(d difference) bool            { return d.server.Replication.Standby }
func hasLogicalSlots(d difference) bool      { return d.server.use.logicalSlots > 0 }
func hasStandbysElsewhere(d difference) bool { return len(d.server.use.elsewhere) > 0 }

// leavesTooFewSlots reports whether the sessions of today would not fit, or new reservations take most of what is left.
func leavesTooFewSlots(d difference) bool {
	var reservedNow, reservedThen float64
	for _, name := range []string{"superuser_reserved_connections", "reserved_connections"} {
		if reserved := d.server.about(name); reserved.kind != "" {
			reservedNow += reserved.now()
			reservedThen += reserved.then()
		}
	}
	limit := d.server.about("max_connections")
	room := limit.then() - reservedThen
	tooFew := room < float64(d.server.use.sessions) && room < limit.now()-reservedNow
	if d.name == limit.name {
		return falls(d) && tooFew
	}
	return rises(d) && (tooFew || reservedThen > room)
}

// leavesTooFewWorkers counts one for each subscription, their launcher, and one for each preloaded library.
func leavesTooFewWorkers(d difference) bool {
	libraries := len(pgconf.SplitList(d.server.about("shared_preload_libraries").next))
	return fallsBelow(func(u use) int { return u.subscriptions + min(u.subscriptions, 1) + libraries })(d)
}

func blocksCommits(d difference) bool {
	waits := func(value string) bool { return value != "off" && value != "local" }
	if d.name == "synchronous_commit" && (waits(d.spell(d.value)) || !waits(d.spell(d.next))) {
		return false
	}
	return !onStandby(d) && !parseSyncRule(d.server.about("synchronous_standby_names").next).isMetBy(d.server.use.senders)
}

func waitsForFewer(d difference) bool {
	return parseSyncRule(d.next).count < parseSyncRule(d.value).count
}

// archives reports whether the running server has both archive_mode and something to archive with.
func archives(d difference) bool {
	return isOn("archive_mode")(d) && d.server.about("archive_command").value+d.server.about("archive_library").value != ""
}

func archivesNowhere(d difference) bool {
	return d.value == "off" && d.server.about("archive_command").next+d.server.about("archive_library").next == ""
}

// namesStandby reports whether the primary knows the standby by its cluster_name.
func namesStandby(d difference) bool {
	return !strings.Contains(d.server.about("primary_conninfo").next, "application_name")
}
