// Package loopback hands out parts of 127.0.0.0/8, so that servers started side by side can all use their real ports.
package loopback

import (
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
)

// A subnet belongs to whoever listens on this port of its host 254, so a claim ends with its process.
const (
	claimHost = 254
	claimPort = 4299
)

// Subnet is a 127.a.b.0/24 that nobody else has claimed.
type Subnet struct {
	a, b  byte
	claim net.Listener
}

// Claim reserves a subnet until Release.
func Claim() (*Subnet, error) {
	var err error
	for range 100 {
		subnet := &Subnet{a: byte(1 + rand.IntN(254)), b: byte(rand.IntN(256))}
		if subnet.claim, err = net.Listen("tcp", subnet.Address(claimHost, claimPort)); err == nil {
			return subnet, nil
		}
	}
	return nil, fmt.Errorf("claim a loopback subnet (all of 127.0.0.0/8 must be local, as on Linux): %w", err)
}

// Host returns 127.a.b.host.
func (s *Subnet) Host(host byte) string {
	return s.addr(host).String()
}

// Address returns 127.a.b.host:port.
func (s *Subnet) Address(host byte, port uint16) string {
	return netip.AddrPortFrom(s.addr(host), port).String()
}

func (s *Subnet) addr(host byte) netip.Addr {
	return netip.AddrFrom4([4]byte{127, s.a, s.b, host})
}

// Release lets others claim the subnet.
func (s *Subnet) Release() {
	_ = s.claim.Close()
}
