package loop

import (
	"encoding/binary"
	"errors"
	"os"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The calls here are raw: Go's scheduler is not told of them. Telling it wakes its monitor
// thread, which then polls every 20 µs and hands the loop's processor to other threads. A raw
// call that waits keeps that processor, so it waits for at most longestRawWait. The collector
// does not wait even that long, since the signal that stops a goroutine ends the call.
const longestRawWait = 10 * time.Millisecond

// poller is an epoll instance. It reports each change of a socket once.
type poller struct {
	epoll, wakeup int
	events        [256]unix.EpollEvent
	// idle says that the last wait found nothing.
	idle bool
}

func newPoller() (*poller, error) {
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("epoll_create1", err)
	}
	p := &poller{epoll: epoll}
	if p.wakeup, err = unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK); err != nil {
		return nil, errors.Join(os.NewSyscallError("eventfd", err), unix.Close(epoll))
	}
	if err := p.register(p.wakeup, unix.EPOLLIN); err != nil {
		return nil, errors.Join(err, p.close())
	}
	return p, nil
}

func (p *poller) close() error { return errors.Join(unix.Close(p.wakeup), unix.Close(p.epoll)) }

func (p *poller) add(fd int) error { return p.register(fd, unix.EPOLLIN|unix.EPOLLOUT|unix.EPOLLRDHUP) }

func (p *poller) register(fd int, events uint32) error {
	event := unix.EpollEvent{Events: events | unix.EPOLLET, Fd: int32(fd)}
	return os.NewSyscallError("epoll_ctl", unix.EpollCtl(p.epoll, unix.EPOLL_CTL_ADD, fd, &event))
}

// remove fails only for a descriptor that was not added.
func (p *poller) remove(fd int) { _ = unix.EpollCtl(p.epoll, unix.EPOLL_CTL_DEL, fd, nil) }

// interrupt ends a wait. Each write is a change, so the counter is never read.
func (p *poller) interrupt() {
	var one [8]byte
	binary.NativeEndian.PutUint64(one[:], 1)
	_, _ = unix.Write(p.wakeup, one[:]) // It fails only after 2^64 writes.
}

// wait may return early with nothing.
func (p *poller) wait(timeout time.Duration, ready func(fd int, events readiness)) {
	millis := int((timeout + time.Millisecond - 1) / time.Millisecond)
	if timeout == forever {
		millis = -1
	}
	var n int
	if long := timeout == forever || timeout > longestRawWait; long && p.idle {
		n, _ = unix.EpollWait(p.epoll, p.events[:], millis) // Only a signal can make it fail.
	} else {
		if long {
			millis = int(longestRawWait / time.Millisecond)
		}
		count, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT,
			uintptr(p.epoll), uintptr(unsafe.Pointer(&p.events[0])), uintptr(len(p.events)), uintptr(millis), 0, 0)
		if errno == 0 {
			n = int(count)
		}
	}
	p.idle = n <= 0 && (p.idle || timeout != 0)
	for _, event := range p.events[:max(n, 0)] {
		if int(event.Fd) != p.wakeup {
			ready(int(event.Fd), readiness{
				input:  event.Events&unix.EPOLLIN != 0,
				room:   event.Events&unix.EPOLLOUT != 0,
				hangUp: event.Events&(unix.EPOLLRDHUP|unix.EPOLLHUP|unix.EPOLLERR) != 0,
			})
		}
	}
}

// nap sleeps for a fraction of a millisecond, or less if a signal comes. The thread's timer slack
// would add 50 µs, and is set each time because the loop may have changed threads.
func nap(d time.Duration) {
	_, _, _ = unix.RawSyscall(unix.SYS_PRCTL, unix.PR_SET_TIMERSLACK, uintptr(time.Microsecond), 0)
	length := unix.NsecToTimespec(int64(d))
	_, _, _ = unix.RawSyscall(unix.SYS_NANOSLEEP, uintptr(unsafe.Pointer(&length)), 0, 0)
}

// These are the calls for sockets, which spare the kernel its checks for files.
func read(fd int, b []byte) (int, error) { return transfer(unix.SYS_RECVFROM, fd, b, 0) }

func write(fd int, b []byte) (int, error) { return transfer(unix.SYS_SENDTO, fd, b, unix.MSG_NOSIGNAL) }

// transfer needs no retry: a signal interrupts only a call that waits.
func transfer(call uintptr, fd int, b []byte, flags uintptr) (int, error) {
	n, _, errno := unix.RawSyscall6(call, uintptr(fd), uintptr(unsafe.Pointer(&b[0])), uintptr(len(b)), flags, 0, 0)
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}
