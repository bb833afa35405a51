package kernel

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"slices"
	"syscall"
	"time"

	"github.com/vishvananda/netlink/nl"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"
)

const (
	replyTimeout = 30 * time.Second
	// The kernel fills no datagram of a dump beyond this.
	maxPageSize = 32 << 10
	// 256 of our largest requests stay under 64 KiB.
	maxBatchSize = 256
	// What one error reply can take of the receive buffer, with room to spare.
	errorReplyCost = 2048
)

// socket is a netlink socket that can send many requests at once, which nl's
// cannot, and that reuses its buffer. It is not safe for concurrent use.
type socket struct {
	conn       *nl.NetlinkSocket // nil once closed
	page, sent []byte
	sequence   uint32
	// batchSize requests can all fail without overflowing the receive buffer.
	batchSize int
	// unfinished is set while replies to an abandoned request may be queued.
	unfinished bool
}

func openSocket(target netns.NsHandle, protocol, pageSize int) (*socket, error) {
	conn, err := nl.GetNetlinkSocketAt(target, netns.None(), protocol)
	if err != nil {
		return nil, fmt.Errorf("open a netlink socket: %w", err)
	}
	// Without this, each error reply carries a copy of its request.
	capErr := unix.SetsockoptInt(conn.GetFd(), unix.SOL_NETLINK, unix.NETLINK_CAP_ACK, 1)
	growErr := conn.SetReceiveBufferSize(maxBatchSize*errorReplyCost, false)
	granted, sizeErr := unix.GetsockoptInt(conn.GetFd(), unix.SOL_SOCKET, unix.SO_RCVBUF)
	if err := errors.Join(capErr, growErr, sizeErr); err != nil {
		conn.Close()
		return nil, fmt.Errorf("set up a netlink socket: %w", err)
	}
	return &socket{conn: conn, page: make([]byte, pageSize), batchSize: min(maxBatchSize, max(1, granted/errorReplyCost))}, nil
}

func (s *socket) close() {
	if s.conn != nil {
		s.conn.Close()
		s.conn = nil
	}
}

// write sends at most batchSize requests as one datagram, and returns the
// outcome of each. The kernel runs them in order and answers only those that
// fail, so the last one asks for an acknowledgement to mark the end.
func (s *socket) write(requests ...*nl.NetlinkRequest) []error {
	outcomes := make([]error, len(requests))
	requests[len(requests)-1].Flags |= unix.NLM_F_ACK
	first := s.sequence + 1
	err := s.exchange(requests, func(reply syscall.NetlinkMessage) bool {
		if reply.Header.Type != unix.NLMSG_ERROR {
			return false
		}
		outcomes[reply.Header.Seq-first] = replyError(reply)
		return reply.Header.Seq == s.sequence
	})
	if err != nil {
		for i := range outcomes {
			if outcomes[i] == nil {
				outcomes[i] = fmt.Errorf("outcome unknown: %w", err)
			}
		}
	}
	return outcomes
}

// query returns the payloads that answer one request or dump.
func (s *socket) query(request *nl.NetlinkRequest) ([][]byte, error) {
	var payloads [][]byte
	var refusal error
	err := s.exchange([]*nl.NetlinkRequest{request}, func(reply syscall.NetlinkMessage) bool {
		if reply.Header.Type == unix.NLMSG_ERROR || reply.Header.Type == unix.NLMSG_DONE {
			refusal = replyError(reply)
			return true
		}
		payloads = append(payloads, slices.Clone(reply.Data))
		return reply.Header.Flags&unix.NLM_F_MULTI == 0
	})
	if err != nil {
		return nil, err
	}
	return payloads, refusal
}

// exchange sends the requests, and hands their replies to handle until it
// reports the last one.
func (s *socket) exchange(requests []*nl.NetlinkRequest, handle func(syscall.NetlinkMessage) (last bool)) error {
	if s.conn == nil {
		return net.ErrClosed
	}
	if s.unfinished {
		s.discardQueued()
	}
	s.unfinished = true
	first := s.sequence + 1
	datagram := s.sent[:0]
	for _, request := range requests {
		s.sequence++
		request.Seq = s.sequence
		datagram = append(datagram, request.Serialize()...)
	}
	s.sent = datagram
	if err := unix.Sendto(s.conn.GetFd(), datagram, 0, &unix.SockaddrNetlink{Family: unix.AF_NETLINK}); err != nil {
		return fmt.Errorf("send to the kernel: %w", err)
	}
	for deadline := time.Now().Add(replyTimeout); ; {
		replies, err := s.receive(deadline)
		if err != nil {
			return fmt.Errorf("receive from the kernel: %w", err)
		}
		for _, reply := range replies {
			if ours := reply.Header.Seq-first <= s.sequence-first; ours && handle(reply) {
				s.unfinished = false
				return nil
			}
		}
	}
}

func (s *socket) receive(deadline time.Time) ([]syscall.NetlinkMessage, error) {
	fd := s.conn.GetFd()
	for {
		size, sender, err := unix.Recvfrom(fd, s.page, unix.MSG_TRUNC)
		from, _ := sender.(*unix.SockaddrNetlink)
		switch {
		case errors.Is(err, unix.EAGAIN), errors.Is(err, unix.EINTR):
			if err := awaitReadable(fd, deadline); err != nil {
				return nil, err
			}
		case err != nil:
			return nil, err
		case size > len(s.page):
			return nil, unix.EMSGSIZE
		case from != nil && from.Pid == nl.PidKernel:
			return syscall.ParseNetlinkMessage(s.page[:size])
		}
	}
}

func awaitReadable(fd int, deadline time.Time) error {
	remaining := time.Until(deadline)
	if remaining <= 0 {
		return unix.ETIMEDOUT
	}
	_, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, int(remaining.Milliseconds())+1)
	if errors.Is(err, unix.EINTR) {
		return nil
	}
	return err
}

// discardQueued also runs an abandoned dump to its end, without which the
// kernel would refuse the next one.
func (s *socket) discardQueued() {
	for {
		if _, _, err := unix.Recvfrom(s.conn.GetFd(), s.page, 0); err != nil && !errors.Is(err, unix.ENOBUFS) {
			return
		}
	}
}

func replyError(reply syscall.NetlinkMessage) error {
	if len(reply.Data) < 4 {
		return nil
	}
	if code := int32(binary.NativeEndian.Uint32(reply.Data)); code < 0 {
		return unix.Errno(-code)
	}
	return nil
}

// openNamespace returns netns.None(), the current namespace, for an empty path.
func openNamespace(path string) (netns.NsHandle, error) {
	if path == "" {
		return netns.None(), nil
	}
	handle, err := netns.GetFromPath(path)
	if err != nil {
		return handle, fmt.Errorf("open network namespace %s: %w", path, err)
	}
	return handle, nil
}
