package loop

import (
	"testing"

	"example.com/leasehold/gateway/resp"
)

func TestOutputThatWaitsTakesLittleMoreMemoryThanItsBytes(t *testing.T) {
	s := &Socket{output: output{usual: MostAtOnce}}
	for range 100 {
		s.Append([]byte("+OK\r\n"))
		s.Append(make([]byte, resp.LargeBytes+1))
	}
	held := 0
	for i := range s.output.earlier.Len() {
		held += cap(s.output.earlier.At(i).data)
	}
	if held > s.Unwritten()*11/10 {
		t.Errorf("%d bytes of output hold %d", s.Unwritten(), held)
	}
}
