package lab

import (
	"fmt"
	"strconv"
)

const defaultMemoryMiB = 2048

// hardware is the machine that a guest boots on.
type hardware struct {
	memoryMiB int
	nodes     int
	uefi      bool
	seed      map[string]string
	platform  *platform // nil for the default guest
}

// An Option changes the guest's hardware. It holds for later boots too, until another replaces it.
type Option func(*hardware)

// Memory gives the guest mib MiB of RAM. The default is 2048.
func Memory(mib int) Option {
	return func(h *hardware) { h.memoryMiB = mib }
}

// NUMA splits the RAM evenly over that many nodes, each with one CPU. The default is one.
func NUMA(nodes int) Option {
	return func(h *hardware) { h.nodes = nodes }
}

// UEFI boots with OVMF in place of a BIOS. It needs [VM.UseSystemdBoot] first.
func UEFI() Option {
	return func(h *hardware) { h.uefi = true }
}

// Seed attaches a NoCloud disk with these files, by name. cloud-init needs "user-data" and
// "meta-data". Seed(nil) takes the disk out.
func Seed(files map[string]string) Option {
	return func(h *hardware) { h.seed = files }
}

func defaultHardware() hardware {
	return hardware{memoryMiB: defaultMemoryMiB, nodes: 1}
}

func (h hardware) with(opts []Option) hardware {
	for _, opt := range opts {
		opt(&h)
	}
	return h
}

func (h hardware) isDefault() bool {
	return h.memoryMiB == defaultMemoryMiB && h.nodes == 1 && !h.uefi && h.seed == nil && h.platform == nil
}

func (h hardware) validate() error {
	if h.nodes < 1 || h.memoryMiB < 1 || h.memoryMiB%h.nodes != 0 {
		return fmt.Errorf("cannot split %d MiB evenly over %d NUMA nodes", h.memoryMiB, h.nodes)
	}
	return nil
}

// args returns QEMU's arguments for the hardware. They name files in the guest's directory.
func (h hardware) args() []string {
	args := []string{
		"-nodefaults", "-no-user-config", "-display", "none",
		"-machine", "q35,sata=off,smbus=off,usb=off,i8042=off,vmport=off",
		// With thread=multi, a race in the emulator now and then kills the guest with "Oops: int3".
		"-accel", "tcg,thread=single",
		"-cpu", "qemu64,+pdpe1gb",
		"-smp", fmt.Sprintf("%d,sockets=%[1]d", h.nodes),
		"-m", strconv.Itoa(h.memoryMiB),
		// cache=unsafe skips only the host's fsync: what the guest has flushed outlives a killed QEMU.
		"-drive", "if=none,id=disk,format=qcow2,cache=unsafe,file=" + diskFile,
		"-device", "virtio-blk-pci,drive=disk,bootindex=1",
		"-netdev", "user,id=net,restrict=on,ipv6=off,hostfwd=tcp:127.0.0.1:0-10.0.2.15:22",
		"-device", "virtio-net-pci,netdev=net,romfile=",
		"-device", "virtio-rng-pci",
		"-serial", "file:" + consoleFile,
	}
	if h.nodes > 1 {
		for node := range h.nodes {
			args = append(args,
				"-object", fmt.Sprintf("memory-backend-ram,id=ram%d,size=%dM", node, h.memoryMiB/h.nodes),
				"-numa", fmt.Sprintf("node,nodeid=%d,cpus=%[1]d,memdev=ram%[1]d", node))
		}
	}
	if h.uefi {
		args = append(args,
			"-drive", "if=pflash,format=raw,readonly=on,file="+ovmfCode,
			"-drive", "if=pflash,format=raw,file="+uefiVarsFile)
	}
	if h.seed != nil {
		args = append(args,
			"-blockdev", "driver=vvfat,node-name=seed,read-only=on,label=CIDATA,dir="+seedDir,
			"-device", "virtio-blk-pci,drive=seed")
	}
	return args
}
