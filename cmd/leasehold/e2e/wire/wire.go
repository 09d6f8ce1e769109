// Package wire is a bare RESP client for tests. It shares no code with the
// gateway, retries nothing, and shows every reply as it came.
package wire

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"time"

	"example.com/leasehold/tenantd/api"
)

// patience bounds every read and write, so that a hang fails its test.
const patience = 30 * time.Second

// T is the part of testing.TB that rapid's T has too.
type T interface {
	Helper()
	Fatalf(format string, args ...any)
	Cleanup(func())
}

// Value is a reply or a push.
type Value struct {
	// Kind is the first byte on the wire.
	Kind byte
	// Text is the content of anything but an aggregate.
	Text string
	// Items holds an aggregate's elements; for a map, keys and values in turn.
	Items []Value
	Null  bool
}

// String writes a value on one line: +OK, -ERR text, :1, "bulk", nil, *["a" :1].
// A null array of RESP2 is *nil.
func (v Value) String() string {
	switch {
	case v.Null && v.Kind == '*':
		return "*nil"
	case v.Null:
		return "nil"
	case v.Kind == '$':
		return strconv.Quote(v.Text)
	case strings.IndexByte("*~>%", v.Kind) >= 0:
		return fmt.Sprintf("%c%v", v.Kind, v.Items)
	}
	return string(v.Kind) + v.Text
}

// Texts returns the Text of each item.
func (v Value) Texts() []string {
	texts := make([]string, len(v.Items))
	for i, item := range v.Items {
		texts[i] = item.Text
	}
	return texts
}

// Conn is a connection. Methods that return no error end the test on one, so
// only the test's own goroutine may call them.
type Conn struct {
	net.Conn
	t      T
	reader *bufio.Reader
}

// Dial connects, and closes the connection when the test ends.
func Dial(t T, addr string) *Conn {
	t.Helper()
	conn, err := net.DialTimeout("tcp", addr, patience)
	if err != nil {
		t.Fatalf("%v", err)
	}
	return Over(t, conn)
}

// Over is Dial for a connection that is already open.
func Over(t T, conn net.Conn) *Conn {
	t.Cleanup(func() { _ = conn.Close() })
	return &Conn{Conn: conn, t: t, reader: bufio.NewReader(conn)}
}

// SignIn connects to a gateway and signs in, in protocol 2 or 3.
func SignIn(t T, addr string, credential api.IssuedCredential, protocol int) *Conn {
	t.Helper()
	c := Dial(t, addr)
	if reply := c.Do("HELLO", strconv.Itoa(protocol), "AUTH", credential.Username, credential.Secret); reply.Kind == '-' {
		t.Fatalf("sign in as %s: %s", credential.Username, reply)
	}
	return c
}

// Encode returns a command as an array of bulk strings.
func Encode(words ...string) string {
	var out strings.Builder
	fmt.Fprintf(&out, "*%d\r\n", len(words))
	for _, word := range words {
		fmt.Fprintf(&out, "$%d\r\n%s\r\n", len(word), word)
	}
	return out.String()
}

// TryWrite sends bytes as they are.
func (c *Conn) TryWrite(raw string) error {
	if err := c.SetWriteDeadline(time.Now().Add(patience)); err != nil {
		return err
	}
	_, err := io.WriteString(c.Conn, raw)
	return err
}

// TryRead returns the next reply or push.
func (c *Conn) TryRead() (Value, error) {
	if err := c.SetReadDeadline(time.Now().Add(patience)); err != nil {
		return Value{}, err
	}
	return read(c.reader)
}

// TrySkim is TryRead for a reply that may be very large, and whose content does not matter.
// It returns an aggregate without its Items.
func (c *Conn) TrySkim() (Value, error) {
	if err := c.SetReadDeadline(time.Now().Add(patience)); err != nil {
		return Value{}, err
	}
	first, err := c.reader.Peek(1)
	if err != nil {
		return Value{}, err
	}
	if strings.IndexByte("*~>%", first[0]) < 0 {
		return read(c.reader)
	}
	v := Value{Kind: first[0]}
	return v, skip(c.reader)
}

// SendRaw sends bytes as they are.
func (c *Conn) SendRaw(raw string) {
	c.t.Helper()
	if err := c.TryWrite(raw); err != nil {
		c.t.Fatalf("write: %v", err)
	}
}

// Send sends a command.
func (c *Conn) Send(words ...string) {
	c.t.Helper()
	c.SendRaw(Encode(words...))
}

// Next returns the next reply or push.
func (c *Conn) Next() Value {
	c.t.Helper()
	value, err := c.TryRead()
	if err != nil {
		c.t.Fatalf("read: %v", err)
	}
	return value
}

// Do sends a command and returns the next reply or push.
func (c *Conn) Do(words ...string) Value {
	c.t.Helper()
	c.Send(words...)
	return c.Next()
}

// Want sends a command, if there are any words, and checks the String of the next
// reply or push. A want that ends in "..." is a prefix.
func (c *Conn) Want(want string, words ...string) Value {
	c.t.Helper()
	if len(words) > 0 {
		c.Send(words...)
	}
	got := c.Next()
	if prefix, partial := strings.CutSuffix(want, "..."); got.String() != want && (!partial || !strings.HasPrefix(got.String(), prefix)) {
		c.t.Fatalf("%.80q: got %.400s, want %.400s", words, got, want)
	}
	return got
}

// WantClosed checks that the other side closes the connection with nothing more to say.
func (c *Conn) WantClosed() {
	c.t.Helper()
	value, err := c.TryRead()
	if timeout, ok := errors.AsType[net.Error](err); err == nil || ok && timeout.Timeout() {
		c.t.Fatalf("the connection is still open: got %.200s, %v", value, err)
	}
}

func read(r *bufio.Reader) (Value, error) {
	line, err := r.ReadString('\n')
	if err != nil {
		return Value{}, err
	}
	text, ok := strings.CutSuffix(line[1:], "\r\n")
	v := Value{Kind: line[0], Null: line[0] == '_'}
	if ok && strings.IndexByte("+-:_,#(", v.Kind) >= 0 {
		v.Text = text
		return v, nil
	}
	n, err := strconv.Atoi(text)
	if v.Null = n < 0; err != nil || strings.IndexByte("$=!*~>%", v.Kind) < 0 {
		return v, fmt.Errorf("not RESP: %.80q", line)
	}
	switch {
	case v.Null:
	case strings.IndexByte("$=!", v.Kind) >= 0:
		body := make([]byte, n+2)
		if _, err = io.ReadFull(r, body); err == nil && string(body[n:]) != "\r\n" {
			err = errors.New("a bulk string does not end in CRLF")
		}
		v.Text = string(body[:n])
	default:
		if v.Kind == '%' {
			n *= 2
		}
		v.Items = make([]Value, n)
		for i := 0; i < n && err == nil; i++ {
			v.Items[i], err = read(r)
		}
	}
	return v, err
}

// skip reads past one value, and allocates nothing for it.
func skip(r *bufio.Reader) error {
	for left := 1; left > 0; left-- {
		line, err := r.ReadSlice('\n')
		if err != nil {
			return err
		}
		kind := line[0]
		if strings.IndexByte("$=!*~>%", kind) < 0 {
			continue
		}
		n, err := strconv.Atoi(string(line[1:max(1, len(line)-2)]))
		switch {
		case err != nil || n < 0:
		case kind == '%':
			left += 2 * n
		case kind == '*' || kind == '~' || kind == '>':
			left += n
		default:
			_, err = r.Discard(n + 2)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
