package packaging

import (
	"reflect"
	"regexp"
	"testing"

	"github.com/pghuge/pghuge/policies/config"
	"github.com/pghuge/pghuge/test/rig"
)

func TestTheExamplePolicyShowsTheDefaults(t *testing.T) {
	shipped := rig.Read(t, rig.Repo()+"/packaging/pghuge.example.toml")
	uncommented := regexp.MustCompile(`(?m)^#(\w)`).ReplaceAllString(shipped, "$1")
	rig.Equal(t, "there are settings to uncomment", uncommented != shipped, true)

	for name, text := range map[string]string{"as shipped": shipped, "uncommented": uncommented} {
		policy, err := config.Parse([]byte(text))
		rig.Must(t, err)
		if !reflect.DeepEqual(policy, config.Default()) {
			t.Errorf("%s it is\n%+v, want\n%+v", name, policy, config.Default())
		}
	}
}
