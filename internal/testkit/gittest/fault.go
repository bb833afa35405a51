package gittest

import (
	"bytes"
	"io"
)

// A Fault is a way for a server to misbehave.
type Fault string

const (
	Healthy Fault = "healthy"
	// Unauthorized answers 401, or refuses the SSH key.
	Unauthorized Fault = "unauthorized"
	// Overloaded answers 503, or hangs up before the SSH handshake.
	Overloaded Fault = "overloaded"
	// Hang accepts a connection, and never answers.
	Hang Fault = "hang"
	// TruncatedPack lists the refs, and ends any pack just after its start.
	TruncatedPack Fault = "truncated pack"
	// StalledPack goes silent where TruncatedPack ends.
	StalledPack Fault = "stalled pack"
	// Down resets each connection. It keeps the port, which could not be opened
	// again inside the caller's network namespace.
	Down Fault = "down"
)

const (
	packSignature = "PACK\x00\x00\x00\x02"
	packBytesSent = 24 // the smallest pack has 32
)

// A packCutter drops all that follows the start of a pack.
type packCutter struct {
	output io.Writer
	seen   []byte
	cut    bool
}

func (c *packCutter) Write(data []byte) (int, error) {
	if c.cut {
		return len(data), nil
	}
	sent := len(c.seen)
	c.seen = append(c.seen, data...)
	if start := bytes.Index(c.seen, []byte(packSignature)); start >= 0 && len(c.seen) >= start+packBytesSent {
		c.seen, c.cut = c.seen[:start+packBytesSent], true
	}
	_, err := c.output.Write(c.seen[sent:])
	return len(data), err
}

func (f Fault) cutsPack() bool { return f == TruncatedPack || f == StalledPack }
