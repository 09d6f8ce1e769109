package direct

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"
)

func pair(t *testing.T) (ours, theirs *Conn) {
	t.Helper()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = listener.Close() }()
	addr, _ := listener.Addr().(*net.TCPAddr)
	dialled, err := net.DialTCP("tcp", nil, addr)
	if err != nil {
		t.Fatal(err)
	}
	accepted, err := listener.AcceptTCP()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = dialled.Close(), accepted.Close() })
	return Wrap(dialled), Wrap(accepted)
}

func TestMoreThanTheKernelHoldsArrivesWholeAndThenTheEnd(t *testing.T) {
	ours, theirs := pair(t)
	sent := make([]byte, 32<<20)
	_, _ = rand.Read(sent)
	taken := 0
	for n := 1; n > 0 && taken < len(sent); taken += n {
		n = ours.TryWrite(sent[taken:])
	}
	if taken == 0 || taken == len(sent) {
		t.Fatalf("with nobody reading, %d bytes were taken", taken)
	}
	written := make(chan error, 1)
	go func() {
		_, err := ours.Write(sent[taken:])
		written <- errors.Join(err, ours.Close())
	}()
	got, err := io.ReadAll(theirs)
	if err = errors.Join(err, <-written); err != nil || !bytes.Equal(got, sent) {
		t.Errorf("got %d bytes of %d: %v", len(got), len(sent), err)
	}
}

func TestDeadlineResetAndCloseAreErrors(t *testing.T) {
	ours, theirs := pair(t)
	buf := make([]byte, 1)
	_ = ours.SetReadDeadline(time.Now().Add(10 * time.Millisecond))
	if _, err := ours.Read(buf); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("past the deadline: %v", err)
	}
	_, _, _ = ours.SetReadDeadline(time.Time{}), theirs.SetLinger(0), theirs.Close()
	if _, err := ours.Read(buf); err == nil || errors.Is(err, io.EOF) {
		t.Errorf("reading after a reset: %v", err)
	}
	if n, err := ours.Write(buf); n != 0 || err == nil {
		t.Errorf("writing after a reset: %d, %v", n, err)
	}
	if _, err := theirs.Read(buf); !errors.Is(err, net.ErrClosed) {
		t.Errorf("reading after Close: %v", err)
	}
}
