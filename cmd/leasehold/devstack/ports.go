package devstack

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"strconv"
	"syscall"
)

// Free ports are picked below those that Linux and macOS give to outgoing
// connections.
const firstFreePort, lastFreePort = 20000, 32000

const loopback = "127.0.0.1"

// Addr returns the loopback address with the given port.
func Addr(port int) string { return net.JoinHostPort(loopback, strconv.Itoa(port)) }

// ReservePorts returns the first of count consecutive free TCP ports. Until
// the Host closes, no other Host in any process is given one of them, even
// while nothing listens there.
func (h *Host) ReservePorts(count int) (int, error) {
	var err error
	for range 1000 {
		first := firstFreePort + rand.IntN(lastFreePort-firstFreePort-count)
		if err = h.reserve(first, count); err == nil {
			return first, nil
		}
	}
	return 0, fmt.Errorf("find %d free ports: %w", count, err)
}

// reserve uses the UDP port of the same number as the lock on each TCP port:
// that works across users, and the kernel frees it however its holder ends.
func (h *Host) reserve(first, count int) error {
	var locks closers
	for port := first; port < first+count; port++ {
		lock, err := net.ListenPacket("udp4", Addr(port))
		if err != nil {
			return errors.Join(err, locks.Close())
		}
		locks = append(locks, lock)
		probe, err := bindPlaceholder(port)
		if err == nil {
			err = probe.Close()
		}
		if err != nil {
			return errors.Join(err, locks.Close())
		}
	}
	h.hold(locks)
	return nil
}

// claimPort checks that a port chosen by the user is free. Where the system
// allows, it also keeps outgoing connections from taking it meanwhile.
func (h *Host) claimPort(port int) error {
	placeholder, err := bindPlaceholder(port)
	if err != nil {
		return err
	}
	if !bindsOverPlaceholder {
		return placeholder.Close()
	}
	h.hold(placeholder)
	return nil
}

// bindPlaceholder binds as a server would, but does not listen. A listener,
// even a closed one, could live on in a child that is being forked, and be in
// the real server's way.
func bindPlaceholder(port int) (io.Closer, error) {
	syscall.ForkLock.RLock()
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(fd)
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, fmt.Errorf("open a socket: %w", err)
	}
	socket := os.NewFile(uintptr(fd), Addr(port))
	err = syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1)
	if err == nil {
		err = syscall.Bind(fd, &syscall.SockaddrInet4{Port: port, Addr: [4]byte{127, 0, 0, 1}})
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("port %d: %w", port, err), socket.Close())
	}
	return socket, nil
}

// portOrFree returns port, or a free one where that is 0.
func (h *Host) portOrFree(port int) (int, error) {
	if port != 0 {
		return port, nil
	}
	return h.ReservePorts(1)
}

type closers []io.Closer

func (all closers) Close() error {
	var errs []error
	for _, closer := range all {
		errs = append(errs, closer.Close())
	}
	return errors.Join(errs...)
}
