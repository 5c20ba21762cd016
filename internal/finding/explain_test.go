package finding

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

func TestEveryIDHasAnExplanation(t *testing.T) {
	source, err := os.ReadFile("ids.go")
	ids := regexp.MustCompile(`ID += "(.+)"`).FindAllStringSubmatch(string(source), -1)
	if err != nil || len(ids) == 0 {
		t.Fatalf("no ids are found: %v", err)
	}
	for _, id := range ids {
		found, err := Explain(id[1])
		if err != nil {
			t.Error(err)
		}
		for _, e := range found {
			if !strings.HasSuffix(e.Cause, ".") || !strings.HasSuffix(e.Fix, ".") || strings.ContainsAny(e.Kind+e.Cause+e.Fix, "|") ||
				strings.Contains(e.Cause+e.Fix, "](") {
				t.Errorf("the row is not read whole: %+v", e)
			}
		}
	}
}

func TestAnIDIsFoundHoweverItWasCopied(t *testing.T) {
	for _, typed := range []string{"pool-short", "[pool-short]", "POOL_SHORT", `"pool-short",`, "pool short\r\n"} {
		if found, err := Explain(typed); err != nil || len(found) != 2 || found[1].Kind != "error, exit 1" {
			t.Errorf("%q gives %+v, %v", typed, found, err)
		}
	}
	if _, err := Explain("pol-short"); err == nil || !strings.Contains(err.Error(), "the nearest is pool-short") {
		t.Errorf("a typo gives %v", err)
	}
}

func FuzzExplain(f *testing.F) {
	f.Add("[Pool_Short]")
	f.Fuzz(func(t *testing.T, typed string) {
		if found, err := Explain(typed); (err == nil) != (len(found) > 0) {
			t.Errorf("%q gives %+v, %v", typed, found, err)
		}
	})
}
