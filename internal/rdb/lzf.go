package rdb

// UnpackedLength returns what an LZF stream unpacks to, and 0 for anything else.
// It takes the number of the stream's instructions from steps.
func UnpackedLength(stream []byte, steps *int) (length int64) {
	for ; len(stream) > 0; *steps-- {
		run, size := int(stream[0]>>5), 2
		switch run {
		case 0: // so many bytes as they are
			size += int(stream[0])
		case 7: // a long repeat
			size++
		}
		switch {
		case size > len(stream):
			return 0
		case run == 0:
			length += int64(size - 1)
		case int64(stream[0]&0x1f)<<8|int64(stream[size-1]) >= length: // it repeats what is not there
			return 0
		case run == 7:
			length += int64(stream[1]) + 9
		default:
			length += int64(run) + 2
		}
		stream = stream[size:]
	}
	return length
}

// Unpack returns what an LZF stream holds, or nil unless that has the given length.
func Unpack(stream []byte, length int) []byte {
	if length == 0 || UnpackedLength(stream, new(int)) != int64(length) {
		return nil
	}
	out := make([]byte, 0, length)
	for len(stream) > 0 {
		head := int(stream[0])
		run, size := head>>5, 2
		switch run {
		case 0:
			out, stream = append(out, stream[1:head+2]...), stream[head+2:]
			continue
		case 7:
			run, size = run+int(stream[1]), 3
		}
		distance := head&0x1f<<8 + int(stream[size-1]) + 1
		for range run + 2 {
			out = append(out, out[len(out)-distance])
		}
		stream = stream[size:]
	}
	return out
}
