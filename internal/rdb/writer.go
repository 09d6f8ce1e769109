package rdb

import (
	"bufio"
	"encoding/binary"
	"io"
)

// A file has the older header unless a value needs the newer, so that more servers can load it.
const sharedHeader, valkeyHeader = "REDIS0011", "VALKEY080"

// Writer writes an RDB file. A server refuses one that has a key twice in a database.
type Writer struct {
	file     io.WriterAt
	out      *bufio.Writer
	database int
	// The header is chosen at the end, so there is a checksum for each.
	sharedSum, valkeySum uint64
	needsValkey          bool
}

// NewWriter starts an empty file.
func NewWriter(file io.WriterAt) *Writer {
	return &Writer{
		file: file, out: bufio.NewWriterSize(io.NewOffsetWriter(file, headerBytes), bufferBytes), database: -1,
		sharedSum: Checksum(0, []byte(sharedHeader)), valkeySum: Checksum(0, []byte(valkeyHeader)),
	}
}

// Add writes an entry that has a payload.
func (w *Writer) Add(entry Entry) error {
	var head []byte
	if entry.Database != w.database {
		head, w.database = appendLength(append(head, opSelect), uint64(entry.Database)), entry.Database
	}
	if entry.Expires != NoExpiry {
		head = binary.LittleEndian.AppendUint64(append(head, opExpiryMillis), uint64(entry.Expires))
	}
	kind := entry.Payload[0]
	w.needsValkey = w.needsValkey || kind > typeStream3
	if err := w.write(appendString(append(head, kind), entry.Key)); err != nil {
		return err
	}
	return w.write(entry.Payload[1 : len(entry.Payload)-footerBytes])
}

func (w *Writer) write(bytes []byte) error {
	w.sharedSum, w.valkeySum = Checksum(w.sharedSum, bytes), Checksum(w.valkeySum, bytes)
	_, err := w.out.Write(bytes)
	return err
}

// Finish completes the file. Until then it has no header, so no server takes it for whole.
func (w *Writer) Finish() error {
	_ = w.write([]byte{opEnd}) // Flush gives the error again.
	header, sum := sharedHeader, w.sharedSum
	if w.needsValkey {
		header, sum = valkeyHeader, w.valkeySum
	}
	_ = w.write(binary.LittleEndian.AppendUint64(nil, sum))
	if err := w.out.Flush(); err != nil {
		return err
	}
	_, err := w.file.WriteAt([]byte(header), 0)
	return err
}
