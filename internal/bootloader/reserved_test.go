package bootloader

import (
	"maps"
	"testing"
)

var kernelRules = map[string]Counts{
	"":                          {},
	"hugepages=5":               {small: 5},
	"hugepages=5 hugepages=6":   {small: 5},
	"hugepages=0 hugepagesz=1G": {},
	"hugepagesz=1G hugepages=4 hugepagesz=2M hugepages=5":                       {large: 4, small: 5},
	"hugepagesz=1G hugepages=4 hugepagesz=1024M hugepages=5":                    {large: 4},
	"hugepages=5 hugepagesz=2M hugepages=6":                                     {small: 5},
	"hugepages=5 hugepagesz=1G ro hugepages=6":                                  {small: 5, large: 6},
	"hugepages=5 default_hugepagesz=1G":                                         {large: 5},
	"default-hugepagesz=1g hugepages=5":                                         {large: 5},
	"default_hugepagesz=1G hugepagesz=1G hugepages=5":                           {large: 5},
	"default_hugepagesz=1G hugepages=4 hugepagesz=1G hugepages=5":               {large: 4},
	"default_hugepagesz=1G default_hugepagesz=2M hugepages=5":                   {},
	"hugepagesz=1G hugepagesz=2M default_hugepagesz=1G hugepages=5":             {small: 5},
	"hugepagesz=3M hugepages=4 hugepages=5":                                     {small: 5},
	"hugepagesz=0x40000000 hugepages=0:1,1:2":                                   {large: 3},
	"hugepagesz=1GB hugepages=4x":                                               {large: 4},
	"hugepages=0:1,2":                                                           {},
	"hugepages=x hugepages=5":                                                   {small: 5},
	`a="b hugepages=1" "hugepagesz=1G" hugepages="4"`:                           {large: 4},
	"hugepages=5\t--\nhugepagesz=1G hugepages=4":                                {small: 5},
	"transparent_hugepages=5 hugepages hugepagesz=1G hugepages=999999999999999": {large: 1 << 22},
}

func TestReservedFollowsTheKernel(t *testing.T) {
	for cmdline, want := range kernelRules {
		if got := Reserved(cmdline, small); !maps.Equal(got, want) {
			t.Errorf("%q reserves %v, want %v", cmdline, got, want)
		}
	}
}

func TestArgumentsUseTheKernelsUnits(t *testing.T) {
	const want = "hugepagesz=64K hugepages=1 hugepagesz=2M hugepages=9 hugepagesz=16G hugepages=2"
	if got := Arguments(Counts{16 * large: 2, small: 9, 64 << 10: 1}); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
