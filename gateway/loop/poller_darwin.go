package loop

import (
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// poller is a kqueue. It reports each change of a socket once.
type poller struct {
	kqueue int
	events [256]unix.Kevent_t
}

func newPoller() (*poller, error) {
	kqueue, err := unix.Kqueue()
	if err != nil {
		return nil, os.NewSyscallError("kqueue", err)
	}
	p := &poller{kqueue: kqueue}
	if err := p.change(unix.Kevent_t{Filter: unix.EVFILT_USER, Flags: unix.EV_ADD | unix.EV_CLEAR}); err != nil {
		return nil, errors.Join(err, p.close())
	}
	return p, nil
}

func (p *poller) close() error { return unix.Close(p.kqueue) }

func (p *poller) change(changes ...unix.Kevent_t) error {
	_, err := unix.Kevent(p.kqueue, changes, nil, nil)
	return os.NewSyscallError("kevent", err)
}

func (p *poller) changeSocket(fd int, flags uint16) error {
	return p.change(
		unix.Kevent_t{Ident: uint64(fd), Filter: unix.EVFILT_READ, Flags: flags},
		unix.Kevent_t{Ident: uint64(fd), Filter: unix.EVFILT_WRITE, Flags: flags})
}

func (p *poller) add(fd int) error { return p.changeSocket(fd, unix.EV_ADD|unix.EV_CLEAR) }

// remove fails only for a descriptor that was not added.
func (p *poller) remove(fd int) { _ = p.changeSocket(fd, unix.EV_DELETE) }

// interrupt ends a wait. It fails only once the poller is closed.
func (p *poller) interrupt() {
	_ = p.change(unix.Kevent_t{Filter: unix.EVFILT_USER, Fflags: unix.NOTE_TRIGGER})
}

// wait may return early with nothing.
func (p *poller) wait(timeout time.Duration, ready func(fd int, events readiness)) {
	var limit *unix.Timespec
	if timeout != forever {
		limit = new(unix.NsecToTimespec(int64(timeout)))
	}
	n, _ := unix.Kevent(p.kqueue, nil, p.events[:], limit) // Only a signal can make it fail.
	for _, event := range p.events[:max(n, 0)] {
		if event.Filter != unix.EVFILT_USER {
			ready(int(event.Ident), readiness{
				input:  event.Filter == unix.EVFILT_READ,
				room:   event.Filter == unix.EVFILT_WRITE,
				hangUp: event.Flags&unix.EV_EOF != 0,
			})
		}
	}
}

func nap(d time.Duration) { time.Sleep(d) }

func read(fd int, b []byte) (int, error) { return unix.Read(fd, b) }

func write(fd int, b []byte) (int, error) { return unix.Write(fd, b) }
