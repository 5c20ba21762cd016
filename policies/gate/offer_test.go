package gate

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pghuge/pghuge/internal/cluster"
	"github.com/pghuge/pghuge/policies/config"
)

func TestTheWordInAFixGivesUpThatServiceAlone(t *testing.T) {
	other := cluster.Service{Kind: cluster.DatabaseService, Name: "other"}
	for _, service := range []cluster.Service{
		{Kind: cluster.DatabaseService, Name: "Shop, 'EU'; $(reboot)=*"},
		{Kind: cluster.DatabaseService, Name: "caf\xe9.so"},
		{Kind: cluster.AddressService, Name: "[::1]:5432"},
		{Kind: cluster.SocketService, Name: "/run/postgresql/.s.PGSQL.5432"},
		{Kind: cluster.TLSService},
	} {
		accepted, err := config.ParseAccepted(service.Word())
		o := config.Options{Flags: config.Flags{Accept: accepted}}
		if err != nil || !service.Waived(o.Accepts) || other.Waived(o.Accepts) {
			t.Errorf("--accept %s, for %s: %v, %v", service.Word(), service, accepted, err)
		}
	}
}

func TestManyLossesOfAKindAreOneFinding(t *testing.T) {
	var lost []cluster.Loss
	for n := range 1000 {
		lost = append(lost, cluster.Loss{Service: cluster.Service{Kind: cluster.DatabaseService, Name: fmt.Sprint("d", n)}})
	}
	findings := Losses("main", lost, nil)
	if len(findings) != 1 || !strings.Contains(findings[0].Message, "995 more") || !strings.Contains(findings[0].Fix, "--accept database`") {
		t.Errorf("%+v", findings)
	}
}
