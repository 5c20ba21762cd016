package proc

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

// Variable is the address of a 32-bit variable in a process, and in all that it has forked.
type Variable uint64

// VariableBehind finds the variable that an exported function of the process's program does nothing but return.
// A stripped program still names such a function, and not the variable.
func (p Process) VariableBehind(getter string) (v Variable, err error) {
	file, err := p.root.Open(p.path("exe"))
	if err != nil {
		return 0, err
	}
	defer func() { _ = file.Close() }()
	defer func() {
		if problem := recover(); problem != nil { // debug/elf may panic on a malformed file
			err = fmt.Errorf("its program is malformed: %v", problem)
		}
	}()
	program, err := elf.NewFile(file)
	if err != nil {
		return 0, err
	}
	if program.Class != elf.ELFCLASS64 || program.Data != elf.ELFDATA2LSB {
		return 0, errors.New("its program is not for a 64-bit little-endian machine")
	}
	start, code := exportedCode(program, getter)
	address, found := loadedAddress(program.Machine, start, code)
	if !found || segmentAt(program, address, elf.PF_W) == nil {
		return 0, fmt.Errorf("its program has no %s of a known form", getter)
	}
	entry, err := p.entryPoint()
	return Variable(address + entry - program.Entry), err
}

// Value reads a variable. The process is not stopped, and does not notice.
func (p Process) Value(v Variable) (uint32, error) {
	memory, err := p.root.Open(p.path("mem"))
	if err != nil {
		return 0, err
	}
	defer func() { _ = memory.Close() }()
	var value [4]byte
	_, err = memory.ReadAt(value[:], int64(v))
	return binary.LittleEndian.Uint32(value[:]), err
}

// entryPoint is where the kernel has put the program's first instruction.
func (p Process) entryPoint() (uint64, error) {
	const atEntry, pairSize = 9, 16
	vector, err := p.root.ReadFile(p.path("auxv"))
	if err != nil {
		return 0, err
	}
	for ; len(vector) >= pairSize; vector = vector[pairSize:] {
		if binary.LittleEndian.Uint64(vector) == atEntry {
			return binary.LittleEndian.Uint64(vector[8:]), nil
		}
	}
	return 0, errors.New("it has ended")
}

// exportedCode is the address and the instructions of a short function. It has none for a long or an unknown one.
// File.DynamicSymbols would build all of the 10,000 symbols of a server to find it.
func exportedCode(program *elf.File, name string) (start uint64, code []byte) {
	const longestGetter = 32
	symbols := sectionData(program, ".dynsym")
	names := sectionData(program, ".dynstr")
	wanted := []byte(name + "\x00")
	for ; len(symbols) >= elf.Sym64Size; symbols = symbols[elf.Sym64Size:] {
		nameAt := int(binary.LittleEndian.Uint32(symbols))
		if nameAt >= len(names) || !bytes.HasPrefix(names[nameAt:], wanted) {
			continue
		}
		start = binary.LittleEndian.Uint64(symbols[8:])
		length := binary.LittleEndian.Uint64(symbols[16:])
		segment := segmentAt(program, start, elf.PF_X)
		if segment == nil || length > longestGetter {
			return 0, nil
		}
		code = make([]byte, length)
		n, _ := segment.ReadAt(code, int64(start-segment.Vaddr))
		return start, code[:n]
	}
	return 0, nil
}

// sectionData is empty for a section that is missing, or too large to be a table of symbols.
func sectionData(program *elf.File, name string) []byte {
	const largest = 16 << 20
	section := program.Section(name)
	if section == nil || section.Size > largest {
		return nil
	}
	data := make([]byte, section.Size)
	n, _ := io.ReadFull(section.Open(), data)
	return data[:n]
}

func segmentAt(program *elf.File, address uint64, right elf.ProgFlag) *elf.Prog {
	for _, segment := range program.Progs {
		contains := address >= segment.Vaddr && address-segment.Vaddr < segment.Memsz
		if segment.Type == elf.PT_LOAD && segment.Flags&right != 0 && contains {
			return segment
		}
	}
	return nil
}

// loadedAddress decodes a function at start that loads one variable and returns it. It takes no other function.
func loadedAddress(machine elf.Machine, start uint64, code []byte) (address uint64, found bool) {
	switch machine {
	case elf.EM_X86_64:
		return loadedOnAMD64(start, code)
	case elf.EM_AARCH64:
		return loadedOnARM64(start, code)
	}
	return 0, false
}

func loadedOnAMD64(start uint64, code []byte) (address uint64, found bool) {
	const (
		endBranch  = "\xf3\x0f\x1e\xfa" // endbr64
		pushFrame  = "\x55"             // push %rbp
		setFrame   = "\x48\x89\xe5"     // mov %rsp,%rbp, which may come before or after the load
		leaveFrame = "\x5d"             // pop %rbp
		load       = "\x8b\x05"         // mov offset(%rip),%eax
		ret        = "\xc3"
	)
	skip := func(rest []byte, optional ...string) []byte {
		for _, instruction := range optional {
			rest = bytes.TrimPrefix(rest, []byte(instruction))
		}
		return rest
	}
	rest, loads := bytes.CutPrefix(skip(code, endBranch, pushFrame, setFrame), []byte(load))
	if !loads || len(rest) < 4 {
		return 0, false
	}
	offset := int32(binary.LittleEndian.Uint32(rest))
	rest = rest[4:]
	next := start + uint64(len(code)-len(rest))
	return next + uint64(offset), string(skip(rest, setFrame, leaveFrame)) == ret
}

func loadedOnARM64(start uint64, code []byte) (address uint64, found bool) {
	const pageBits = 12
	loaded := false
	for at := 0; at+4 <= len(code); at += 4 {
		instruction := binary.LittleEndian.Uint32(code[at:])
		immediate := uint64(instruction >> 10 & 0xfff)
		switch {
		case instruction&0xfffff01f == 0xd503201f: // a hint, such as bti
		case instruction&0x9f000000 == 0x90000000: // adrp
			pages := int32(instruction>>5<<13|instruction>>29&3<<11) >> 11
			address = ((start+uint64(at))>>pageBits + uint64(pages)) << pageBits
		case instruction&0xffc00000 == 0x91000000: // add
			address += immediate
		case instruction&0xffc0001f == 0xb9400000 && !loaded: // ldr w0
			address += 4 * immediate
			loaded = true
		default:
			return address, loaded && instruction == 0xd65f03c0 // ret
		}
	}
	return 0, false
}
