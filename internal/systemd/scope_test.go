package systemd

import (
	"slices"
	"testing"

	"github.com/coreos/go-systemd/v22/dbus"
	godbus "github.com/godbus/dbus/v5"
)

func TestAScopeGoesWithoutOOMPolicyOnlyWhereSystemdLacksIt(t *testing.T) {
	for _, test := range []struct {
		name, refusal string
		// withPolicy says of each request whether it had the property.
		withPolicy []bool
		fails      bool
	}{
		{"a new systemd", "", []bool{true}, false},
		{"an old systemd", "org.freedesktop.DBus.Error.PropertyReadOnly", []bool{true, false}, false},
		{"another refusal", "org.freedesktop.systemd1.UnitExists", []bool{true}, true},
	} {
		var requests []bool
		err := startScope(1, func(properties []dbus.Property) error {
			has := slices.ContainsFunc(properties, func(p dbus.Property) bool { return p.Name == "OOMPolicy" })
			requests = append(requests, has)
			if has && test.refusal != "" {
				return godbus.Error{Name: test.refusal}
			}
			return nil
		})
		if !slices.Equal(requests, test.withPolicy) || (err != nil) != test.fails {
			t.Errorf("%s: the requests with OOMPolicy are %v, and the error is %v", test.name, requests, err)
		}
	}
}
