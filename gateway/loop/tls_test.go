package loop

import (
	"crypto/tls"
	"errors"
	"net"
	"testing"

	"golang.org/x/sync/errgroup"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
)

// A record can cost far more than the input that it holds.
func TestOneReadTakesABoundedAmountOfRecords(t *testing.T) {
	const records, leastRecord = 2000, 23
	files := devtest.Certificates(t)
	certificate, err := tls.LoadX509KeyPair(files.CertFile, files.KeyFile)
	devtest.Check(t, err)
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	devtest.Check(t, err)
	defer func() { _ = listener.Close() }()
	var sending errgroup.Group
	sending.Go(func() error {
		client, err := (&tls.Dialer{Config: files.ClientConfig()}).DialContext(t.Context(), "tcp", listener.Addr().String())
		if err != nil {
			return err
		}
		for i := 0; i < records && err == nil; i++ {
			_, err = client.Write([]byte{'x'})
		}
		return errors.Join(err, client.Close())
	})
	tcp, err := listener.AcceptTCP()
	devtest.Check(t, err)
	server := tls.Server(ForTLS(tcp), &tls.Config{Certificates: []tls.Certificate{certificate}, SessionTicketsDisabled: true})
	devtest.Check(t, server.HandshakeContext(t.Context()))
	devtest.Check(t, sending.Wait())
	s, err := NewSocket(server)
	devtest.Check(t, err)
	defer s.Close()

	total, room := 0, make([]byte, records)
	devtest.Eventually(t, func() error {
		s.state.input = true
		n, _ := s.Read(room)
		// The handshake may have read some records ahead.
		if total += n; n > (mostRecordBytes+4<<10)/leastRecord {
			t.Errorf("one read took %d records", n)
		}
		if total < records {
			return errors.New("some have yet to be read")
		}
		return nil
	})
}
