package proc

import (
	"debug/elf"
	"encoding/hex"
	"strings"
	"testing"
)

func TestOnlyAFunctionThatReturnsOneVariableIsDecoded(t *testing.T) {
	for name, test := range map[string]struct {
		machine     elf.Machine
		start, want uint64
		code        string
	}{
		"Debian 12, amd64":  {elf.EM_X86_64, 0x1ee1d0, 0x8861a0, "8b05ca7f6900 c3"},
		"with a frame":      {elf.EM_X86_64, 0x1000, 0x101e, "f30f1efa 55 4889e5 8b0510000000 5d c3"},
		"a late frame":      {elf.EM_X86_64, 0x1000, 0x0ffb, "f30f1efa 55 8b05f0ffffff 4889e5 5d c3"},
		"it computes":       {elf.EM_X86_64, 0x1000, 0, "8b0510000000 ffc0 c3"},
		"cut short":         {elf.EM_X86_64, 0x1000, 0, "8b0510"},
		"Debian 12, arm64":  {elf.EM_AARCH64, 0x179070, 0x884fe4, "403800f0 00e44fb9 c0035fd6"},
		"with an anchor":    {elf.EM_AARCH64, 0x179070, 0x884018, "5f2403d5 403800f0 00400091 000840b9 c0035fd6"},
		"through a pointer": {elf.EM_AARCH64, 0x179070, 0, "403800f0 000040f9 000040b9 c0035fd6"},
		"another machine":   {elf.EM_PPC64, 0x1000, 0, "8b0510000000 c3"},
	} {
		code, err := hex.DecodeString(strings.ReplaceAll(test.code, " ", ""))
		if err != nil {
			t.Fatal(err)
		}
		got, found := loadedAddress(test.machine, test.start, code)
		if found != (test.want != 0) || found && got != test.want {
			t.Errorf("%s: got %#x, %v", name, got, found)
		}
	}
}
