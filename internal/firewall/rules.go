package firewall

import (
	"net/netip"

	"github.com/google/nftables"
	"github.com/google/nftables/binaryutil"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
)

// A match is the expressions for some words of nft's, which its comment gives. Each loads this register anew.
type match = []expr.Any

const register = 1

func equals(value ...byte) expr.Any { return &expr.Cmp{Register: register, Data: value} }

func meta(key expr.MetaKey, value ...byte) match {
	return match{&expr.Meta{Key: key, Register: register}, equals(value...)}
}

func load(header expr.PayloadBase, offset, length int) expr.Any {
	return &expr.Payload{DestRegister: register, Base: header, Offset: uint32(offset), Len: uint32(length)}
}

func verdict(kind expr.VerdictKind) match { return match{&expr.Verdict{Kind: kind}} }

func jumpTo(chain *nftables.Chain) match {
	return match{&expr.Verdict{Kind: expr.VerdictJump, Chain: chain.Name}}
}

// loopback is the index of lo in every network namespace.
var loopback = binaryutil.NativeEndian.PutUint32(1)

// fromElsewhere is `iif != lo`.
func fromElsewhere() match {
	return match{&expr.Meta{Key: expr.MetaKeyIIF, Register: register}, &expr.Cmp{Op: expr.CmpOpNeq, Register: register, Data: loopback}}
}

// toThisHost is `oif lo`, which holds for each of the host's own addresses.
func toThisHost() match { return meta(expr.MetaKeyOIF, loopback...) }

// ofUser is `meta skuid UID`.
func ofUser(uid int) match {
	return meta(expr.MetaKeySKUID, binaryutil.NativeEndian.PutUint32(uint32(uid))...)
}

// withPriority is `meta priority PRIORITY`.
func withPriority(priority uint32) match {
	return meta(expr.MetaKeyPRIORITY, binaryutil.NativeEndian.PutUint32(priority)...)
}

// opensConnection is `tcp flags & (syn | ack) == syn`.
func opensConnection() match {
	const flagsOffset, syn, ack = 13, 0x02, 0x10
	return append(isTCP(), load(expr.PayloadBaseTransportHeader, flagsOffset, 1),
		&expr.Bitwise{SourceRegister: register, DestRegister: register, Len: 1, Mask: []byte{syn | ack}, Xor: []byte{0}},
		equals(syn))
}

func isTCP() match { return meta(expr.MetaKeyL4PROTO, unix.IPPROTO_TCP) }

func loadPort() expr.Any { return load(expr.PayloadBaseTransportHeader, 2, 2) }

func portBytes(port uint16) []byte { return binaryutil.BigEndian.PutUint16(port) }

// toPortIn is `tcp dport @SET`, after a match for TCP.
func toPortIn(set *nftables.Set) match {
	return match{loadPort(), &expr.Lookup{SourceRegister: register, SetName: set.Name, SetID: set.ID}}
}

// toListener is `ip daddr ADDRESS tcp dport PORT`, or the same with ip6. A wildcard stands for its whole family.
func toListener(listener netip.AddrPort) match {
	const destinationInIPv4, destinationInIPv6 = 16, 24
	address := listener.Addr()
	m := meta(expr.MetaKeyNFPROTO, unix.NFPROTO_IPV4)
	offset := destinationInIPv4
	if address.Is6() {
		m = meta(expr.MetaKeyNFPROTO, unix.NFPROTO_IPV6)
		offset = destinationInIPv6
	}
	if !address.IsUnspecified() {
		m = append(m, load(expr.PayloadBaseNetworkHeader, offset, address.BitLen()/8), equals(address.AsSlice()...))
	}
	m = append(m, isTCP()...)
	return append(m, loadPort(), equals(portBytes(listener.Port())...))
}
