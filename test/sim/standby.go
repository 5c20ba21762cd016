package sim

import "time"

// reconnect is how long a standby that pghuge has started takes to stream. Otherwise no time passes on the host.
const reconnect = 300 * time.Millisecond

// Primary is the cluster of this host that it is a standby of, or nil.
func (c *Cluster) Primary() *Cluster { return c.primary }

// receives reports whether it has a WAL receiver, which may still be connecting.
func (c *Cluster) receives() bool {
	bothUp := c.primary != nil && c.Up() && c.primary.Up()
	return bothUp && !c.Server.cutOff
}

// Streams reports whether it is a standby that is connected to its primary.
func (c *Cluster) Streams() bool { return c.receives() && !time.Now().Before(c.Server.streamsFrom) }

// follow is the part of a start that only a standby has.
func (c *Cluster) follow() {
	if p := c.host.current; p != nil && c.receives() {
		c.Server.streamsFrom = time.Now().Add(reconnect)
		c.Server.cutOff = p.strikes(NoStreaming, "the start of "+c.Name)
	}
}

// showReceivers follows a start or a stop, which gives or takes the WAL receivers of the cluster and its standbys.
func (c *Cluster) showReceivers() {
	for _, other := range c.host.Clusters {
		if other.Server != nil && (other == c || other.primary == c) {
			other.showChildren()
		}
	}
}

func (h *Host) streaming() (standbys []*Cluster) {
	for _, c := range h.Clusters {
		if c.Streams() {
			standbys = append(standbys, c)
		}
	}
	return standbys
}
